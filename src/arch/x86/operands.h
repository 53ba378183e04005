// An instruction with all its operands, for following values through registers.
#pragma once

#include "arch/arch.h"

#include <Zydis/Zydis.h>

struct hw_decoded {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

// Zeroes `out` if there is no instruction at `offset`.
void hw_decode_operands(struct hw_code code, size_t offset, struct hw_decoded *out);

// One bit for each general register, whatever part of it is named.
uint32_t hw_register_bit(ZydisRegister name);

// Those that are operands, visible or not, and are accessed in one of the ways `how`.
uint32_t hw_registers_used(const struct hw_decoded *decoded, ZydisOperandActions how);

// The visible one, or NULL.
const ZydisDecodedOperand *hw_memory_operand(const struct hw_decoded *decoded);
