// Fits the end of each block to the block that now follows it: inverts branches, and drops jumps.
#include "layout/btb.h"
#include "rewrite/passes/passes.h"

// How often `block` goes on to `target`.
static uint64_t count_towards(const struct hw_ir_func *func, const struct hw_ir_block *block,
                              uint64_t target)
{
    const struct hw_func_counts *counts = hw_ir_counts(func);
    uint32_t to = hw_block_at(counts->cfg, target - func->body->code.address);
    uint32_t edge = hw_edge_between(counts->cfg, block->source, to);
    return edge == HW_NONE ? 0 : counts->edges[edge].count;
}

// The jump then runs when the branch of the input is taken, and is no place to go to any more.
static void invert(struct hw_ir_insn *branch, struct hw_ir_insn *jump)
{
    uint64_t taken = branch->target;
    branch->target = jump->target;
    branch->condition ^= 1;
    *jump = (struct hw_ir_insn){taken, branch->origin, .form = HW_IR_JUMP, .role = HW_ROLE_JUMP};
}

// Where neither way falls through, the branch takes the likelier, which then skips the jump. But a
// forgotten branch is guessed right only if it is not taken.
static bool is_better_inverted(const struct hw_ir_func *func, const struct hw_ir_block *block,
                               const struct hw_ir_insn *branch, const struct hw_ir_insn *jump)
{
    uint64_t taken = count_towards(func, block, branch->target),
             other = count_towards(func, block, jump->target);
    return hw_is_forgotten(func->body->layout, HW_MAX(taken, other)) ? taken > other
                                                                     : other > taken;
}

hw_error *hw_straighten(HW_UNUSED const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    HW_EACH (block, &func->blocks) {
        struct hw_ir_insn *jump = &func->insns.at[block->first + block->count - 1];
        if (jump->form != HW_IR_JUMP)
            continue;
        uint64_t next =
            block == hw_vec_last(&func->blocks) ? UINT64_MAX : hw_ir_block_address(func, block + 1);
        struct hw_ir_insn *branch = block->count > 1 ? jump - 1 : jump;
        if (branch->form == HW_IR_BRANCH && jump->target != next &&
            (branch->target == next || is_better_inverted(func, block, branch, jump)))
            invert(branch, jump);
        if (jump->target == next)
            jump->form = HW_IR_GONE;
    }
    return NULL;
}
