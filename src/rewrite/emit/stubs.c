// Where conditional branches do not reach far, one that leaves the copy goes to a stub, which is a
// jump. To invert the branch over a jump instead would make the usual path a taken one. Stubs lie
// at the end of the copy, and in a long one also between its blocks.
#include "base/map.h"
#include "rewrite/emit/emit.h"

// The bytes of stubs that wait may come between any branch and its target. The slack allows for
// that.
enum { MOST_WAITING = 4096, SLACK = MOST_WAITING + 4 * HW_CACHE_LINE };

// Sizes and offsets here are upper bounds.
struct stubber {
    const struct hw_analysis *analysis;
    struct hw_ir_func *func;
    hw_u32_vec offsets;             // by instruction
    hw_u32_vec first_insns;         // by block of the CFG; HW_NONE unless it is in the copy
    struct hw_ir_func out, waiting; // only their blocks
    struct hw_map by_target;        // of the waiting stubs: the instruction
    uint32_t jump_size;             // of any but a local one
    uint64_t deadline;              // the offset by which they all have to be placed
};

static void stubber_free(struct stubber *stubber)
{
    hw_vec_free(&stubber->offsets);
    hw_vec_free(&stubber->first_insns);
    hw_vec_free(&stubber->out.blocks);
    hw_vec_free(&stubber->waiting.blocks);
    hw_map_free(&stubber->by_target);
}

// A branch counts with its stub, and with a jump over stubs.
static uint32_t most_size(const struct stubber *stubber, const struct hw_ir_insn *insn)
{
    const struct hw_backend *backend = stubber->analysis->backend;
    if (!hw_ir_is_transfer(insn))
        return insn->form == HW_IR_GONE ? 0 : insn->size;
    struct hw_ir_insn fitted = *insn;
    if (insn->form == HW_IR_CALL || (insn->form == HW_IR_JUMP && !insn->is_local))
        hw_fit_transfer(stubber->analysis, &fitted);
    return backend->transfer_size(&fitted, INT32_MAX) +
           (insn->form == HW_IR_BRANCH ? stubber->jump_size + backend->jump_size : 0);
}

static hw_error *measure(struct stubber *stubber)
{
    const struct hw_ir_func *func = stubber->func;
    HW_TRY(hw_vec_resize(&stubber->offsets, func->insns.count));
    HW_TRY(hw_vec_resize(&stubber->first_insns, hw_ir_counts(func)->cfg->block_count));
    HW_EACH (first, &stubber->first_insns)
        *first = HW_NONE;
    uint32_t offset = 0;
    HW_EACH (block, &func->blocks) {
        if (block->part == HW_PART_FIRST && stubber->first_insns.at[block->source] == HW_NONE)
            stubber->first_insns.at[block->source] = block->first;
        offset += block->loop_length ? HW_CACHE_LINE : 0;
        for (uint32_t i = block->first; i < block->first + block->count; i++) {
            stubber->offsets.at[i] = offset;
            offset += most_size(stubber, &func->insns.at[i]);
        }
    }
    return NULL;
}

// Appends a block of one jump to `list`. The machine is then as at the start of `model`.
static hw_error *add_jump(struct stubber *stubber, struct hw_ir_func *list, uint32_t source,
                          struct hw_ir_insn model)
{
    uint32_t index = (uint32_t)stubber->func->insns.count;
    HW_TRY(hw_vec_push(&list->blocks, {source, index, 1, HW_PART_RARE}));
    return hw_vec_push(&stubber->func->insns,
                       {model.target, model.origin, .form = HW_IR_JUMP, .role = HW_ROLE_JUMP,
                        .is_local = model.is_local, .inlined = model.inlined});
}

static hw_error *route_branch(struct stubber *stubber, uint32_t source, uint32_t index)
{
    struct hw_ir_func *func = stubber->func;
    struct hw_ir_insn way = func->insns.at[index];
    int64_t here = stubber->offsets.at[index];
    int64_t reach = stubber->analysis->backend->branch_reach(
        hw_binary_bytes(stubber->analysis->binary, hw_ir_input(func, &way)).bytes);
    uint64_t offset = way.target - func->body->code.address;
    uint32_t block = way.is_local ? HW_NONE : hw_block_starting_at(hw_ir_counts(func)->cfg, offset);
    uint32_t to = way.is_local       ? (uint32_t)way.target
                  : block == HW_NONE ? HW_NONE
                                     : stubber->first_insns.at[block];
    if (to != HW_NONE && llabs(here - stubber->offsets.at[to]) + SLACK < reach)
        return NULL;
    if (block != HW_NONE) { // to profiles and debuggers, the stub is the start of that block
        way.origin = (uint32_t)offset;
        source = block;
    }
    uint32_t stub = (uint32_t)func->insns.count;
    HW_TRY(hw_map_add(&stubber->by_target, way.target << 1 | way.is_local, &stub));
    if (stub == func->insns.count)
        HW_TRY(add_jump(stubber, &stubber->waiting, source, way));
    func->insns.at[index].target = stub;
    func->insns.at[index].is_local = true;
    stubber->deadline = HW_MIN(stubber->deadline, (uint64_t)(here + reach - SLACK));
    return NULL;
}

static hw_error *place_stubs(struct stubber *stubber)
{
    HW_TRY(hw_vec_append(&stubber->out.blocks, stubber->waiting.blocks.at,
                         stubber->waiting.blocks.count));
    stubber->waiting.blocks.count = 0;
    stubber->deadline = UINT64_MAX;
    hw_map_free(&stubber->by_target);
    return NULL;
}

// Stubs wait for a block that nothing runs into, for as long as they can.
static hw_error *place_before(struct stubber *stubber, const struct hw_ir_block *next)
{
    enum { EARLY = 8 << 10 };
    const struct hw_ir_insn *insns = stubber->func->insns.at;
    struct hw_ir_insn first = insns[next->first];
    uint8_t last = insns[next[-1].first + next[-1].count - 1].form;
    bool is_run_into =
        next->part == HW_PART_FIRST ? last == HW_IR_GONE || last == HW_IR_NOP : last != HW_IR_JUMP;
    uint64_t end = stubber->offsets.at[next->first + next->count - 1];
    bool can_wait =
        end + (is_run_into ? 0 : EARLY) < stubber->deadline &&
        stubber->waiting.blocks.count * stubber->jump_size < MOST_WAITING / (is_run_into ? 1 : 2);
    if (can_wait || first.role == HW_ROLE_GUARDED) // that has to follow its guard
        return NULL;
    first.target = next->first;
    first.is_local = true;
    if (is_run_into)
        HW_TRY(add_jump(stubber, &stubber->out, next->source, first));
    return place_stubs(stubber);
}

// A far detour cannot land just anywhere, so each gets a stub that starts with a mark.
static hw_error *add_landings(struct stubber *stubber)
{
    struct hw_ir_func *func = stubber->func;
    HW_EACH (block, &func->blocks) {
        for (uint32_t i = block->first; i < block->first + block->count; i++) {
            struct hw_ir_insn way = {i, func->insns.at[i].origin, .is_local = true};
            if (!func->insns.at[i].is_way_in ||
                !hw_sorted_has(&func->body->far_detours, way.origin))
                continue;
            HW_TRY(add_jump(stubber, &stubber->out, block->source, way));
            hw_vec_last(&func->insns)->is_landing = true;
        }
    }
    return NULL;
}

hw_error *hw_add_stubs(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    HW_SCOPED(stubber_free) struct stubber stubber = {analysis, func, .deadline = UINT64_MAX};
    const struct hw_backend *backend = analysis->backend;
    stubber.jump_size = analysis->near_start ? backend->far_jumps->size : backend->jump_size;
    HW_TRY(measure(&stubber));
    HW_EACH (block, &func->blocks) {
        if (stubber.waiting.blocks.count)
            HW_TRY(place_before(&stubber, block));
        HW_TRY(hw_vec_push(&stubber.out.blocks, *block));
        for (uint32_t i = block->first; i < block->first + block->count; i++)
            if (func->insns.at[i].form == HW_IR_BRANCH)
                HW_TRY(route_branch(&stubber, block->source, i));
    }
    HW_TRY(place_stubs(&stubber));
    if (func->body->far_detours.count && backend->far_jumps->needs_landings(analysis->binary))
        HW_TRY(add_landings(&stubber));
    func->blocks.count = 0;
    return hw_vec_append(&func->blocks, stubber.out.blocks.at, stubber.out.blocks.count);
}
