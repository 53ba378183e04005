#include "arch/x86/operands.h"

void hw_decode_operands(struct hw_code code, size_t offset, struct hw_decoded *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (offset >= code.size ||
        ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.bytes + offset, code.size - offset,
                                           &out->insn, out->operands)))
        *out = (struct hw_decoded){0};
}

uint32_t hw_register_bit(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? 1u << (whole - ZYDIS_REGISTER_RAX)
               : 0;
}

uint32_t hw_registers_used(const struct hw_decoded *decoded, ZydisOperandActions how)
{
    uint32_t bits = 0;
    HW_EACH_OF (operand, decoded->operands, decoded->insn.operand_count)
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->actions & how)
            bits |= hw_register_bit(operand->reg.value);
    return bits;
}

const ZydisDecodedOperand *hw_memory_operand(const struct hw_decoded *decoded)
{
    HW_EACH_OF (operand, decoded->operands, decoded->insn.operand_count_visible)
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            return operand;
    return NULL;
}
