// Which instructions can run in the frame of their caller.
#include "arch/x86/operands.h"
#include "rewrite/x86/x86.h"

enum hw_frame_use hw_x86_frame_use(struct hw_code code)
{
    struct hw_decoded decoded;
    hw_decode_operands(code, 0, &decoded);
    const ZydisDecodedInstruction *insn = &decoded.insn;
    if (insn->mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        return HW_FRAME_LANDING;
    if (insn->mnemonic == ZYDIS_MNEMONIC_RET)
        return insn->opcode == 0xc3 && insn->length <= 2 && insn->operand_width == 64
                   ? HW_FRAME_RETURN
                   : HW_FRAME_USED;

    // A nop that is still there is a static probe, or a hint such as rdssp. Traps lead to handlers.
    const ZydisDecodedOperand *memory = hw_memory_operand(&decoded);
    uint32_t used = hw_registers_used(&decoded, (ZydisOperandActions)-1) |
                    (memory ? hw_register_bit(memory->mem.base) : 0);
    bool is_special = insn->length == 0 || insn->mnemonic == ZYDIS_MNEMONIC_NOP ||
                      insn->meta.category == ZYDIS_CATEGORY_CET ||
                      insn->meta.category == ZYDIS_CATEGORY_INTERRUPT;
    return is_special || used & hw_register_bit(ZYDIS_REGISTER_RSP) ? HW_FRAME_USED
                                                                    : HW_FRAME_UNUSED;
}
