// A call of a PLT entry goes through the entry's GOT slot instead, which saves a jump and a cache
// line. The slot is read at the same moment as before, so lazy binding works as it did.
#include "layout/btb.h"
#include "rewrite/passes/passes.h"

// An indirect call that the CPU has forgotten is a misprediction. The entry's own jump serves all
// callers, and so may be remembered.
static bool is_entry_faster(const struct hw_analysis *analysis, const struct hw_ir_func *func,
                            const struct hw_ir_insn *insn)
{
    const struct hw_func_counts *counts = hw_ir_counts(func);
    const struct hw_body *entry = hw_body_at(analysis, insn->target);
    uint64_t runs = counts->blocks[hw_block_at(counts->cfg, insn->origin)].executed;
    return entry && entry->layout && hw_is_forgotten(func->body->layout, runs) &&
           (double)entry->layout->counts->entered > entry->layout->horizon + (double)runs;
}

hw_error *hw_bypass_plt(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    HW_EACH (insn, &func->insns) {
        if ((insn->form != HW_IR_CALL && insn->form != HW_IR_JUMP) ||
            insn->target - func->body->code.address < func->body->code.size)
            continue;
        struct hw_ir_insn direct = *insn;
        if (hw_go_through_slot(analysis, &direct) && !is_entry_faster(analysis, func, insn))
            *insn = direct;
    }
    return NULL;
}
