// One fully decoded instruction, from which a search moves backwards through its function.
#pragma once

#include "arch/arch.h"

#include <Zydis/Zydis.h>

struct hw_x86_cursor {
    struct hw_code code;
    const uint64_t *starts;
    uint32_t offset;
    ZydisDecodedInstruction insn; // ZYDIS_MNEMONIC_INVALID, without operands, if there is none
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static inline void hw_x86_move_to(struct hw_x86_cursor *at, uint32_t offset)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    at->offset = offset;
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, at->code.bytes + offset,
                                           at->code.size - offset, &at->insn, at->operands)))
        at->insn = (ZydisDecodedInstruction){0};
}

// Fails at the start of the function.
static inline bool hw_x86_move_back(struct hw_x86_cursor *at)
{
    size_t previous = hw_bit_previous(at->starts, at->offset);
    if (previous != SIZE_MAX)
        hw_x86_move_to(at, (uint32_t)previous);
    return previous != SIZE_MAX;
}

// One bit for each general register, whatever part of it is named.
static inline uint32_t hw_x86_register_bit(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? 1u << (whole - ZYDIS_REGISTER_RAX)
               : 0;
}

// The register operands, visible or not, that are accessed in one of the ways `how`.
static inline uint32_t hw_x86_registers(const struct hw_x86_cursor *at, ZydisOperandActions how)
{
    uint32_t bits = 0;
    HW_EACH_OF (operand, at->operands, at->insn.operand_count)
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->actions & how)
            bits |= hw_x86_register_bit(operand->reg.value);
    return bits;
}

static inline uint32_t hw_x86_written(const struct hw_x86_cursor *at)
{
    return hw_x86_registers(at, ZYDIS_OPERAND_ACTION_MASK_WRITE);
}

// The displacement of a memory operand, as an address if it is RIP-relative.
static inline uint64_t hw_x86_displacement(const struct hw_x86_cursor *at,
                                           const ZydisDecodedOperand *memory)
{
    uint64_t next = at->code.address + at->offset + at->insn.length;
    return (memory->mem.base == ZYDIS_REGISTER_RIP ? next : 0) + (uint64_t)memory->mem.disp.value;
}
