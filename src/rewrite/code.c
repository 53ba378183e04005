// Gives the copies their addresses, writes them, and leads execution there.
#include "rewrite/plan.h"

enum { LINE_SIZE = 64, POINTER_ALIGNMENT = 16 };

// Programs keep flags in the low bits of function pointers; C++ does in those to members.
static uint64_t required_alignment(const struct hw_body *body)
{
    uint64_t original = body->code.address | POINTER_ALIGNMENT;
    return body->keeps_address ? 1 : original & -original;
}

// The cache lines that a call of the copy is expected to touch, if it starts at `address`.
static double expected_lines(const struct hw_body *body, uint64_t address)
{
    const struct hw_func_layout *layout = body->layout;
    const struct hw_block_count *counts = layout->counts->blocks;
    double calls = (double)HW_MAX(counts[0].executed, 1), earlier = 0, chance = 0;
    uint64_t current = address / LINE_SIZE;
    for (uint32_t i = 0; i < layout->hot_count; i++) {
        uint64_t start = address + body->block_offsets.at[i];
        uint64_t end =
            address + (i + 1 < layout->hot_count ? body->block_offsets.at[i + 1] : body->size);
        double share = HW_MIN((double)counts[layout->blocks[i]].executed / calls, 1);
        for (uint64_t line = start / LINE_SIZE; start < end && line * LINE_SIZE < end; line++) {
            earlier += line == current ? 0 : chance;
            chance = line == current ? HW_MAX(chance, share) : share;
            current = line;
        }
    }
    return earlier + chance;
}

// Padding pays where it keeps the usual path through a function out of one more line.
static uint64_t best_address(const struct hw_body *body, uint64_t next)
{
    uint64_t alignment = required_alignment(body), first = hw_align_up(next, alignment);
    uint64_t best = first;
    double least = __builtin_inf();
    for (uint64_t address = first; address < first + LINE_SIZE; address += alignment) {
        double cost = expected_lines(body, address) + (double)(address - first) / LINE_SIZE;
        if (cost < least) {
            least = cost;
            best = address;
        }
    }
    return best;
}

void hw_place_copies(struct hw_plan *plan)
{
    uint64_t next = plan->segment_address;
    HW_EACH_MOVED (body, plan) {
        body->address = best_address(body, next);
        next = body->address + body->size;
    }
}

void hw_patch_refs(struct hw_plan *plan, struct hw_rewritten *result)
{
    HW_EACH (ref, &plan->refs) {
        const struct hw_body *body = hw_body_at(plan, ref->target);
        if (!body || (ref->kind != HW_REF_ENTRY &&
                      (body->keeps_address || ref->target != body->code.address)))
            continue;
        uint64_t target = hw_redirect(plan, ref->target), value = target - ref->base;
        result->table_entries += ref->kind == HW_REF_ENTRY && target != ref->target;
        memcpy(plan->file->data + ref->field, &value, ref->size);

        // GNU ld also leaves a relocation's addend in its place, where debuggers read it.
        struct hw_code place = hw_binary_bytes(plan->binary, ref->place);
        if (ref->size == 8 && place.size >= 8 && hw_load64(place.bytes) == ref->target)
            memcpy(plan->file->data + hw_input_offset(plan, ref->place), &value, 8);
    }
}

// Instructions come from the output, where the references in them have been patched already.
static hw_error *encode_body(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_plan *plan = context;
    const struct hw_body *body = &plan->bodies.at[index];
    if (!hw_body_moves(body))
        return NULL;
    uint8_t *file = (uint8_t *)plan->file->data;
    const uint8_t *original = file + hw_input_offset(plan, body->code.address);
    uint8_t *copy = file + plan->segment_offset + (body->address - plan->segment_address);
    HW_EACH (step, &body->steps) {
        uint8_t *at = copy + step->offset;
        uint64_t address = body->address + step->offset;
        if (step->kind != HW_OP_PLAIN) {
            hw_put_transfer(at, address, step->kind, step->condition, step->size,
                            hw_redirect(plan, step->target));
            continue;
        }
        memcpy(at, original + step->origin, step->size);
        if (step->field) {
            uint32_t distance = hw_load32(at + step->field) +
                                (uint32_t)(body->code.address + step->origin - address);
            memcpy(at + step->field, &distance, sizeof distance);
        }
    }
    return NULL;
}

hw_error *hw_put_code(struct hw_plan *plan)
{
    HW_EACH_MOVED (body, plan)
        hw_buf_fill(plan->file, (char)HW_TRAP_BYTE,
                    body->address + body->size - hw_next_address(plan));
    HW_TRY(hw_buf_check(plan->file));
    HW_TRY(hw_parallel_for(plan->env, plan->bodies.count, encode_body, plan));
    return hw_add_loaded_section(plan, HW_HOT_SECTION, SHF_EXECINSTR, plan->segment_address,
                                 LINE_SIZE);
}

// The first instruction of a hot block that has room for a jump, or NULL.
static const struct hw_op *exit_of(const struct hw_body *body, const struct hw_block *block)
{
    for (const struct hw_op *op = hw_op_at(body, body->code.address + block->offset);
         op <= hw_vec_last(&body->ops) && op->offset < block->offset + block->size; op++)
        if (op->size >= HW_NEAR_SIZE && op->kind != HW_OP_NOP && op->copy != HW_NONE &&
            body->code.bytes[op->offset] != HW_LOCK_BYTE)
            return op;
    return NULL;
}

// Execution comes to an original through a pointer or a cold block, and should not stay. So in each
// hot block one instruction becomes a jump to its own copy. As it is one whole instruction, there
// is no need to know who jumps where, and the original's unwind rows stay right.
static hw_error *patch_original(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_plan *plan = context;
    struct hw_body *body = &plan->bodies.at[index];
    if (!hw_body_moves(body))
        return NULL;
    uint8_t *original = (uint8_t *)plan->file->data + hw_input_offset(plan, body->code.address);
    HW_EACH_OF (block, body->layout->blocks, body->layout->hot_count) {
        const struct hw_op *op = exit_of(body, &body->layout->counts->cfg->blocks[*block]);
        if (!op)
            continue;
        memset(original + op->offset, HW_TRAP_BYTE, op->size);
        hw_put_transfer(original + op->offset, body->code.address + op->offset, HW_OP_JUMP, 0,
                        HW_NEAR_SIZE, body->address + op->copy);
        HW_TRY(hw_vec_push(&body->exits, op->offset));
    }
    return hw_sort_numbers(&body->exits);
}

hw_error *hw_patch_originals(struct hw_plan *plan)
{
    return hw_parallel_for(plan->env, plan->bodies.count, patch_original, plan);
}
