// One fully decoded instruction, from which a search moves backwards through its function.
#pragma once

#include "arch/x86/operands.h"

struct hw_x86_cursor {
    struct hw_code code;
    const uint64_t *starts;
    uint32_t offset;
    struct hw_decoded decoded;
};

static inline void hw_x86_move_to(struct hw_x86_cursor *at, uint32_t offset)
{
    at->offset = offset;
    hw_decode_operands(at->code, offset, &at->decoded);
}

// Fails at the start of the function.
static inline bool hw_x86_move_back(struct hw_x86_cursor *at)
{
    size_t previous = hw_bit_previous(at->starts, at->offset);
    if (previous != SIZE_MAX)
        hw_x86_move_to(at, (uint32_t)previous);
    return previous != SIZE_MAX;
}

static inline uint32_t hw_x86_written(const struct hw_x86_cursor *at)
{
    return hw_registers_used(&at->decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
}

// The displacement of a memory operand, as an address if it is RIP-relative.
static inline uint64_t hw_x86_displacement(const struct hw_x86_cursor *at,
                                           const ZydisDecodedOperand *memory)
{
    uint64_t next = at->code.address + at->offset + at->decoded.insn.length;
    return (memory->mem.base == ZYDIS_REGISTER_RIP ? next : 0) + (uint64_t)memory->mem.disp.value;
}
