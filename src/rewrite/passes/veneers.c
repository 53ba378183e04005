// A call that the linker has led through a veneer goes straight to the callee's copy.
#include "rewrite/passes/passes.h"

hw_error *hw_bypass_veneers(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    HW_EACH_OF (insn, func->insns.at, analysis->near_start ? func->insns.count : 0)
        if ((insn->form == HW_IR_CALL || insn->form == HW_IR_JUMP) &&
            insn->target - func->body->code.address >= func->body->code.size)
            insn->target = hw_past_veneer(analysis, insn->target);
    return NULL;
}
