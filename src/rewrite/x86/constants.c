// What code does with a constant, as far as the next few instructions show. A compiler sets up a
// value shortly before its use, and so do people.
#include "rewrite/x86/operands.h"

enum { REACH = 8 }; // in instructions

static bool is_sum(const struct hw_decoded *decoded)
{
    return decoded->insn.mnemonic == ZYDIS_MNEMONIC_ADD ||
           decoded->insn.mnemonic == ZYDIS_MNEMONIC_SUB;
}

static uint32_t address_registers(const struct hw_decoded *decoded)
{
    const ZydisDecodedOperand *memory = hw_memory_operand(decoded);
    return memory && decoded->insn.mnemonic != ZYDIS_MNEMONIC_NOP
               ? hw_register_bit(memory->mem.base) | hw_register_bit(memory->mem.index)
               : 0;
}

// Finds the first instruction after `first` that reads the register which that one sets.
static bool find_use(struct hw_code code, const struct hw_decoded *first, uint32_t *value,
                     struct hw_decoded *use)
{
    *value = hw_registers_used(first, ZYDIS_OPERAND_ACTION_MASK_WRITE);
    size_t offset = first->insn.length;
    for (int i = 0; i < REACH && *value; i++, offset += use->insn.length) {
        hw_decode_operands(code, offset, use);
        if ((hw_registers_used(use, ZYDIS_OPERAND_ACTION_MASK_READ) | address_registers(use)) &
            *value)
            return true;
        ZydisInstructionCategory category = use->insn.meta.category;
        if (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_RET ||
            category == ZYDIS_CATEGORY_UNCOND_BR)
            break;
        *value &= ~hw_registers_used(use, ZYDIS_OPERAND_ACTION_MASK_WRITE);
    }
    return false;
}

bool hw_computes_with_constant(struct hw_code code)
{
    struct hw_decoded first, use;
    uint32_t value;
    hw_decode_operands(code, 0, &first);
    if (is_sum(&first) || (address_registers(&first) && !first.insn.raw.imm[0].size))
        return true;
    return find_use(code, &first, &value, &use) &&
           (is_sum(&use) || address_registers(&use) & value);
}

static bool relates_addresses(const struct hw_decoded *decoded)
{
    return decoded->insn.operand_width == 64 && (decoded->insn.mnemonic == ZYDIS_MNEMONIC_CMP ||
                                                 decoded->insn.mnemonic == ZYDIS_MNEMONIC_SUB);
}

bool hw_compares_with_constant(struct hw_code code)
{
    struct hw_decoded first, use;
    uint32_t value;
    hw_decode_operands(code, 0, &first);
    if (first.insn.raw.imm[0].size != 32)
        return false;
    return relates_addresses(&first) ||
           (first.insn.mnemonic == ZYDIS_MNEMONIC_MOV && find_use(code, &first, &value, &use) &&
            relates_addresses(&use));
}
