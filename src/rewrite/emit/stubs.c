// Where conditional branches do not reach far, one that leaves the copy goes to a stub, which is a
// jump. To invert the branch over a jump instead would make the usual path a taken one. Stubs lie
// at the end of the copy, and in a long one also between its blocks.
#include "base/map.h"
#include "rewrite/emit/emit.h"

// Stubs that wait may come between any branch and its target, which the slack allows for.
enum { MOST_WAITING = 1024, SLACK = 4 * MOST_WAITING + 2 * HW_CACHE_LINE };

struct stub {
    uint32_t insn, source; // the second as in struct hw_ir_block
};

// Sizes and offsets here are upper bounds.
struct stubber {
    const struct hw_backend *backend;
    struct hw_ir_func *func;
    hw_u32_vec offsets;          // by block of the CFG: where its copy is, or HW_NONE
    HW_VEC(struct stub) waiting; // for their place
    struct hw_map by_target;     // of those: the instruction
    uint64_t offset, deadline;   // by which the last of them has to be placed
    struct hw_ir_func out;       // only its blocks
};

static void stubber_free(struct stubber *stubber)
{
    hw_vec_free(&stubber->offsets);
    hw_vec_free(&stubber->waiting);
    hw_map_free(&stubber->by_target);
    hw_vec_free(&stubber->out.blocks);
}

// With a stub for its branch, and a jump over stubs.
static uint32_t most_size(const struct stubber *stubber, const struct hw_ir_block *block)
{
    uint32_t size = block->loop_length ? HW_CACHE_LINE : 0;
    HW_EACH_OF (insn, stubber->func->insns.at + block->first, block->count) {
        size +=
            hw_ir_is_transfer(insn) ? stubber->backend->transfer_size(insn, INT32_MAX) : insn->size;
        size += insn->form == HW_IR_BRANCH ? 2 * stubber->backend->jump_size : 0;
    }
    return size;
}

static hw_error *measure_blocks(struct stubber *stubber)
{
    HW_TRY(hw_vec_resize(&stubber->offsets, hw_ir_counts(stubber->func)->cfg->block_count));
    HW_EACH (offset, &stubber->offsets)
        *offset = HW_NONE;
    uint32_t offset = 0;
    HW_EACH (block, &stubber->func->blocks) {
        stubber->offsets.at[block->source] = HW_MIN(stubber->offsets.at[block->source], offset);
        offset += most_size(stubber, block);
    }
    return NULL;
}

static hw_error *add_jump(struct hw_ir_func *func, uint64_t target, uint32_t origin)
{
    return hw_vec_push(&func->insns, {target, origin, .form = HW_IR_JUMP, .role = HW_ROLE_JUMP});
}

// A stub stands for the start of the block that it leads to, if that is in the same function.
static hw_error *route_branch(struct stubber *stubber, const struct hw_ir_block *block,
                              uint32_t index)
{
    struct hw_ir_func *func = stubber->func;
    struct hw_code code = func->body->code;
    struct hw_ir_insn branch = func->insns.at[index];
    uint32_t reach = stubber->backend->branch_reach(code.bytes + branch.origin);
    uint32_t to = hw_block_starting_at(hw_ir_counts(func)->cfg, branch.target - code.address);
    if (to != HW_NONE && stubber->offsets.at[to] != HW_NONE &&
        llabs((int64_t)stubber->offset - stubber->offsets.at[to]) + SLACK < reach)
        return NULL;
    uint32_t stub = (uint32_t)func->insns.count;
    HW_TRY(hw_map_add(&stubber->by_target, branch.target, &stub));
    if (stub == func->insns.count) {
        HW_TRY(add_jump(func, branch.target,
                        to == HW_NONE ? branch.origin : (uint32_t)(branch.target - code.address)));
        HW_TRY(hw_vec_push(&stubber->waiting, {stub, to == HW_NONE ? block->source : to}));
    }
    func->insns.at[index].target = stub;
    func->insns.at[index].is_local = true;
    stubber->deadline = HW_MIN(stubber->deadline, stubber->offset + reach - SLACK);
    return NULL;
}

static hw_error *place_stubs(struct stubber *stubber)
{
    HW_EACH (stub, &stubber->waiting)
        HW_TRY(hw_vec_push(&stubber->out.blocks, {stub->source, stub->insn, 1}));
    stubber->waiting.count = 0;
    stubber->deadline = UINT64_MAX;
    hw_map_free(&stubber->by_target);
    return NULL;
}

// Stubs wait for a block that nothing runs into, for as long as they can.
static hw_error *place_before(struct stubber *stubber, const struct hw_ir_block *next)
{
    enum { EARLY = 8 << 10 };
    struct hw_ir_func *func = stubber->func;
    uint8_t last = func->insns.at[next[-1].first + next[-1].count - 1].form;
    bool is_run_into = last == HW_IR_GONE || last == HW_IR_NOP;
    uint64_t end = stubber->offset + most_size(stubber, next) + (is_run_into ? 0 : EARLY);
    if (end < stubber->deadline && stubber->waiting.count < MOST_WAITING / (is_run_into ? 1 : 2))
        return NULL;
    if (is_run_into) {
        uint64_t address = hw_ir_block_address(func, next);
        HW_TRY(hw_vec_push(&stubber->out.blocks, {next->source, (uint32_t)func->insns.count, 1}));
        HW_TRY(add_jump(func, address, (uint32_t)(address - func->body->code.address)));
    }
    return place_stubs(stubber);
}

hw_error *hw_add_stubs(const struct hw_backend *backend, struct hw_ir_func *func)
{
    HW_SCOPED(stubber_free) struct stubber stubber = {backend, func, .deadline = UINT64_MAX};
    HW_TRY(measure_blocks(&stubber));
    HW_EACH (block, &func->blocks) {
        if (stubber.waiting.count)
            HW_TRY(place_before(&stubber, block));
        HW_TRY(hw_vec_push(&stubber.out.blocks, *block));
        stubber.offset += most_size(&stubber, block);
        for (uint32_t i = block->first; i < block->first + block->count; i++)
            if (func->insns.at[i].form == HW_IR_BRANCH)
                HW_TRY(route_branch(&stubber, block, i));
    }
    HW_TRY(place_stubs(&stubber));
    __auto_type blocks = func->blocks;
    func->blocks = stubber.out.blocks;
    stubber.out.blocks = blocks;
    return NULL;
}
