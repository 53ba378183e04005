// A call of a PLT entry goes through the entry's GOT slot instead, which saves a jump and a cache
// line. The slot is read at the same moment as before, so lazy binding works as it did.
#include "rewrite/passes/passes.h"

hw_error *hw_bypass_plt(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    const struct hw_binary *binary = analysis->binary;
    HW_EACH (insn, &func->insns) {
        if ((insn->form != HW_IR_CALL && insn->form != HW_IR_JUMP) ||
            insn->target - func->body->code.address < func->body->code.size)
            continue;
        uint32_t callee = hw_func_at(binary, insn->target);
        if (callee == HW_NONE || !binary->funcs.at[callee].is_plt)
            continue;
        uint64_t slot = analysis->backend->plt_slot(binary, insn->target);
        if (slot) {
            insn->form = insn->form == HW_IR_CALL ? HW_IR_SLOT_CALL : HW_IR_SLOT_JUMP;
            insn->target = slot;
        }
    }
    return NULL;
}
