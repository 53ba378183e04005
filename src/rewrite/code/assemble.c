// Strings a function's hot blocks together: drops nops and jumps to the next block, inverts
// branches, adds jumps where a fall-through is broken, and gives each the shortest form that
// reaches.
//
// Until the sizes are settled, `copy` and `block_offsets` hold indices of steps.
#include "rewrite/plan.h"

static const struct hw_block *hot_block(const struct hw_body *body, uint32_t position)
{
    return &body->layout->counts->cfg->blocks[body->layout->blocks[position]];
}

// A call of a PLT entry goes through the entry's GOT slot instead, which saves a jump and a cache
// line. The slot is read at the same moment as before, so lazy binding works as it did. But where
// the PLT is marked for the dynamic linker to turn into direct jumps, the entry is the faster way.
static void bypass_plt(const struct hw_plan *plan, struct hw_step *step)
{
    uint32_t func = hw_func_at(plan->binary, step->target);
    if (func == HW_NONE || !plan->binary->funcs.at[func].is_plt ||
        hw_elf_dynamic(&plan->elf, HW_DT_X86_64_PLT, NULL))
        return;
    uint64_t slot = hw_stub_slot(hw_binary_bytes(plan->binary, step->target));
    if (slot) {
        step->kind = step->kind == HW_OP_CALL ? HW_OP_INDIRECT_CALL : HW_OP_INDIRECT_JUMP;
        step->target = slot;
        step->size = HW_LONG_SIZE;
    }
}

static struct hw_step step_for(const struct hw_plan *plan, const struct hw_body *body,
                               const struct hw_op *op)
{
    struct hw_step step = {.origin = op->offset,
                           .size = op->size,
                           .field = op->field,
                           .is_transfer = op->kind != HW_OP_PLAIN};
    if (!hw_op_is_direct(op))
        return step;
    step.target = hw_op_target(op, body->code.address);
    step.kind = op->kind;
    step.condition = op->condition;
    step.size = HW_NEAR_SIZE;
    if (op->kind != HW_OP_BRANCH && step.target - body->code.address >= body->code.size)
        bypass_plt(plan, &step);
    return step;
}

// How often the block at `position` goes on to `target`.
static uint64_t count_towards(const struct hw_body *body, uint32_t position, uint64_t target)
{
    const struct hw_func_counts *counts = body->layout->counts;
    uint32_t to = hw_block_at(counts->cfg, target - body->code.address);
    uint32_t edge = hw_edge_between(counts->cfg, body->layout->blocks[position], to);
    return edge == HW_NONE ? 0 : counts->edges[edge].count;
}

// Tidies the end of the block at `position`, whose last instruction is `last`.
static void join_next(struct hw_body *body, uint32_t position, struct hw_op *last)
{
    size_t length = body->steps.count - body->block_offsets.at[position];
    if (length == 0 || hw_vec_last(&body->steps)->kind != HW_OP_JUMP)
        return;
    struct hw_step *jump = hw_vec_last(&body->steps), *branch = length > 1 ? jump - 1 : jump;
    bool has_next = position + 1 < body->layout->hot_count;
    uint64_t next =
        has_next ? body->code.address + hot_block(body, position + 1)->offset : UINT64_MAX;

    bool ends_in_pair =
        branch->kind == HW_OP_BRANCH &&
        (last->kind == HW_OP_BRANCH || (last->kind == HW_OP_JUMP && last[-1].kind == HW_OP_BRANCH));
    if (ends_in_pair && jump->target != next &&
        (branch->target == next || count_towards(body, position, jump->target) >
                                       count_towards(body, position, branch->target))) {
        uint64_t taken = branch->target;
        branch->target = jump->target;
        branch->condition ^= 1;
        jump->target = taken;
        jump->origin = branch->origin;
        jump->is_transfer = false;
        if (last->kind == HW_OP_JUMP)
            last->copy = HW_NONE;
    }
    body->steps.count -= jump->target == next;
}

static hw_error *add_block(const struct hw_plan *plan, struct hw_body *body, uint32_t position)
{
    const struct hw_block *block = hot_block(body, position);
    uint32_t end = block->offset + block->size;
    HW_TRY(hw_vec_push(&body->block_offsets, (uint32_t)body->steps.count));
    struct hw_op *op = hw_op_at(body, body->code.address + block->offset);
    for (;; op++) {
        op->copy = (uint32_t)body->steps.count;
        if (op->kind != HW_OP_NOP)
            HW_TRY(hw_vec_push(&body->steps, step_for(plan, body, op)));
        if (op->offset + op->size >= end)
            break;
    }
    end = op->offset + op->size;
    if (hw_op_falls_through(op))
        HW_TRY(hw_vec_push(&body->steps, {.target = body->code.address + end,
                                          .origin = end < body->code.size ? end : op->offset,
                                          .kind = HW_OP_JUMP}));
    join_next(body, position, op);
    return NULL;
}

// A branch or jump within the copy, which may be short.
struct hop {
    uint32_t from, to; // steps
};

static void assign_offsets(struct hw_body *body)
{
    body->size = 0;
    HW_EACH (step, &body->steps) {
        step->offset = body->size;
        body->size += step->size;
    }
}

static uint8_t far_size(const struct hw_step *step)
{
    return step->kind == HW_OP_BRANCH ? HW_LONG_SIZE : HW_NEAR_SIZE;
}

// Sizes only grow, so this ends.
static hw_error *relax(struct hw_body *body)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hop) hops = {0};
    struct hw_step *steps = body->steps.at;
    HW_EACH (step, &body->steps) {
        if (step->kind != HW_OP_BRANCH && step->kind != HW_OP_JUMP)
            continue;
        const struct hw_op *target = hw_op_at(body, step->target);
        step->size = target && target->copy != HW_NONE ? HW_SHORT_SIZE : far_size(step);
        if (step->size == HW_SHORT_SIZE)
            HW_TRY(hw_vec_push(&hops, {(uint32_t)(step - steps), target->copy}));
    }
    for (bool grew = true; grew;) {
        grew = false;
        assign_offsets(body);
        HW_EACH (hop, &hops) {
            struct hw_step *step = &steps[hop->from];
            int64_t distance = (int64_t)steps[hop->to].offset - step->offset - HW_SHORT_SIZE;
            if (step->size == HW_SHORT_SIZE && distance != (int8_t)distance) {
                step->size = far_size(step);
                grew = true;
            }
        }
    }
    return NULL;
}

static hw_error *assemble_body(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_plan *plan = context;
    struct hw_body *body = &plan->bodies.at[index];
    if (!hw_body_moves(body))
        return NULL;
    size_t expected = 0; // each block may gain a jump
    for (uint32_t position = 0; position < body->layout->hot_count; position++)
        expected += hot_block(body, position)->insn_count + 1;
    HW_TRY(hw_vec_reserve(&body->steps, expected));
    HW_TRY(hw_vec_reserve(&body->block_offsets, body->layout->hot_count));
    for (uint32_t position = 0; position < body->layout->hot_count; position++)
        HW_TRY(add_block(plan, body, position));
    HW_TRY(relax(body));
    HW_EACH (op, &body->ops)
        if (op->copy != HW_NONE)
            op->copy = body->steps.at[op->copy].offset;
    HW_EACH (start, &body->block_offsets)
        *start = body->steps.at[*start].offset;
    return NULL;
}

hw_error *hw_assemble(struct hw_plan *plan)
{
    return hw_parallel_for(plan->env, plan->bodies.count, assemble_body, plan);
}
