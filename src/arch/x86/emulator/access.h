// How actions read and write operands. Reading anything unknown taints the instruction, and all
// that a tainted instruction writes is unknown, so most actions need not think about it.
// After a halt these calls stay harmless: an action runs to its end without checking.
#pragma once

#include "arch/x86/emulator/decode.h"

// A mask of `count` bits, at most 64.
static inline uint64_t hw_ones(unsigned count)
{
    return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

// These take the low `size` bytes of a value, for a size of 1 to 8.
static inline uint64_t hw_unsigned(uint64_t value, unsigned size)
{
    return value & UINT64_MAX >> (64 - 8 * size);
}

static inline int64_t hw_signed(uint64_t value, unsigned size)
{
    return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

static inline bool hw_sign(uint64_t value, unsigned size)
{
    return value >> (8 * size - 1) & 1;
}

static inline void hw_halt(struct hw_emulator *emu, enum hw_halt reason)
{
    if (!emu->halt)
        emu->halt = reason;
}

static inline bool hw_is_same_register(const struct hw_operand *a, const struct hw_operand *b)
{
    return a->kind <= HW_IN_VECTOR && a->kind == b->kind && a->reg == b->reg && a->byte == b->byte;
}

// An operand for a register that an instruction uses without naming it.
#define HW_REGISTER(number, bytes) (&(struct hw_operand){.size = (bytes), .reg = (number)})

// The address of a memory operand within its segment.
static inline uint64_t hw_offset(const struct hw_emulator *emu, const struct hw_operand *operand)
{
    const uint64_t *registers = emu->cpu.registers;
    uint64_t sum =
        registers[operand->reg] + registers[operand->index] * operand->scale + operand->value;
    return operand->has_short_address ? (uint32_t)sum : sum;
}

static inline uint64_t hw_address(struct hw_emulator *emu, const struct hw_operand *operand)
{
    if (emu->cpu.unknown[operand->reg] | emu->cpu.unknown[operand->index])
        hw_halt(emu, HW_HALT_UNKNOWN);
    return emu->cpu.registers[operand->segment] + hw_offset(emu, operand);
}

uint64_t hw_get_memory(struct hw_emulator *emu, const struct hw_operand *operand);
void hw_put_memory(struct hw_emulator *emu, const struct hw_operand *operand, uint64_t value);

// The value of a general register, an immediate or up to 8 bytes of memory, zero-extended.
static inline uint64_t hw_get(struct hw_emulator *emu, const struct hw_operand *operand)
{
    if (operand->kind == HW_IMMEDIATE)
        return operand->value;
    if (operand->kind == HW_IN_MEMORY)
        return hw_get_memory(emu, operand);
    if (emu->cpu.unknown[operand->reg] >> operand->byte & ((1U << operand->size) - 1))
        emu->tainted = true;
    return hw_unsigned(emu->cpu.registers[operand->reg] >> 8 * operand->byte, operand->size);
}

static inline void hw_put(struct hw_emulator *emu, const struct hw_operand *operand, uint64_t value)
{
    if (operand->kind == HW_IN_MEMORY) {
        hw_put_memory(emu, operand, value);
        return;
    }
    uint64_t *reg = &emu->cpu.registers[operand->reg];
    uint8_t *unknown = &emu->cpu.unknown[operand->reg];
    unsigned bytes = ((1U << operand->size) - 1) << operand->byte, shift = 8 * operand->byte;
    bool merges = operand->size < 4; // a 32-bit write clears the upper half
    *reg = (merges ? *reg & ~(hw_unsigned(UINT64_MAX, operand->size) << shift) : 0) |
           hw_unsigned(value, operand->size) << shift;
    *unknown = (merges ? *unknown & ~bytes : 0) | (emu->tainted ? bytes : 0);
}

static inline uint32_t hw_get_flags(struct hw_emulator *emu, uint32_t which)
{
    if (emu->cpu.unknown_flags & which)
        emu->tainted = true;
    return emu->cpu.flags & which;
}

static inline void hw_put_flags(struct hw_emulator *emu, uint32_t which, uint32_t values)
{
    emu->cpu.flags = (emu->cpu.flags & ~which) | (values & which);
    emu->cpu.unknown_flags = (emu->cpu.unknown_flags & ~which) | (emu->tainted ? which : 0);
}

// Any operand but an immediate as a vector, padded with zeros. It keeps its unknown bytes, and
// does not taint the instruction.
struct hw_vector hw_peek_vector(struct hw_emulator *emu, const struct hw_operand *operand);

// The same, but an unknown byte among the first `size` taints the instruction instead.
struct hw_vector hw_get_vector(struct hw_emulator *emu, const struct hw_operand *operand,
                               unsigned size);

// Writes the instruction's first operand, of whatever kind.
void hw_put_vector(struct hw_emulator *emu, const struct hw_emu_op *op,
                   const struct hw_vector *value);

// The two sources of a vector instruction. In an SSE form the first is also the destination.
static inline const struct hw_operand *hw_left(const struct hw_emu_op *op)
{
    return &op->operands[op->count - 2];
}

static inline const struct hw_operand *hw_right(const struct hw_emu_op *op)
{
    return &op->operands[op->count - 1];
}

static inline uint64_t hw_element(const struct hw_vector *vector, unsigned index, unsigned size)
{
    const uint8_t *at = vector->bytes + index * size;
    return size == 1 ? *at : size == 2 ? hw_load16(at) : size == 4 ? hw_load32(at) : hw_load64(at);
}

static inline void hw_set_element(struct hw_vector *vector, unsigned index, unsigned size,
                                  uint64_t value)
{
    for (unsigned i = 0; i < size; i++)
        vector->bytes[index * size + i] = (uint8_t)(value >> 8 * i);
}
