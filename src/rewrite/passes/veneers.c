// A call that the linker has led through a veneer goes straight to the callee's copy.
#include "rewrite/passes/passes.h"

hw_error *hw_bypass_veneers(const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    HW_EACH_OF (insn, func->insns.at, analysis->near_start ? func->insns.count : 0) {
        if ((insn->form != HW_IR_CALL && insn->form != HW_IR_JUMP) ||
            insn->target - func->body->code.address < func->body->code.size)
            continue;
        uint64_t callee =
            analysis->backend->far_jumps->veneer_target(analysis->binary, insn->target);
        if (hw_is_copied(analysis, callee))
            insn->target = callee;
    }
    return NULL;
}
