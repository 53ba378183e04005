// For common.c alone: operands straight from an instruction's bytes, as pointers to their values.
#pragma once

#include "arch/x86/emulator/access.h"

// The arguments of these are mostly constants, and a cursor must stay in the CPU's registers.
#define INLINE static inline __attribute__((always_inline))

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

// An instruction as it is read from left to right.
struct cursor {
    struct hw_emulator *emu;
    const uint8_t *next;
    uint64_t bias; // from `next` to its address in the program
    unsigned rex;
    uint64_t destination; // if it has jumped
};

// Eight bytes that may be read and written, of which the first `size` are the operand.
struct lvalue {
    uint8_t *bytes; // NULL if the operand is not plain memory
    unsigned size;
    bool keeps_rest; // as all but a 32-bit register do
};

struct operands {
    struct lvalue target;
    uint64_t source; // only as many bytes count as the target has
};

INLINE uint64_t *registers(const struct cursor *at)
{
    return at->emu->cpu.registers;
}

INLINE uint64_t next_address(const struct cursor *at)
{
    return (uint64_t)at->next + at->bias;
}

INLINE uint64_t take_signed(struct cursor *at, unsigned size)
{
    at->next += size;
    return hw_signed(hw_load64(at->next - size), size);
}

INLINE unsigned register_number(const struct cursor *at, unsigned field, unsigned rex_bit)
{
    return field % 8 + (at->rex & rex_bit) * (8 / rex_bit);
}

INLINE struct lvalue in_register(const struct cursor *at, unsigned number, unsigned size)
{
    bool is_high = (size == 1) & !at->rex & (number >= 4); // AH, CH, DH or BH
    return (struct lvalue){(uint8_t *)&registers(at)[number - 4 * is_high] + is_high, size,
                           size < 4};
}

// For the opcodes that end with a register.
INLINE unsigned opcode_register(const struct cursor *at)
{
    return register_number(at, at->next[-1], REX_B);
}

INLINE uint8_t *in_memory(const struct cursor *at, uint64_t address)
{
    return hw_view_word(&at->emu->view, address);
}

INLINE void store(struct lvalue target, uint64_t value)
{
    uint64_t rest = target.keeps_rest ? hw_load64(target.bytes) : 0;
    value = rest ^ hw_unsigned(rest ^ value, target.size);
    memcpy(target.bytes, &value, sizeof value);
}

// The middle field of the ModRM byte, which comes next.
INLINE unsigned middle_field(const struct cursor *at)
{
    return *at->next >> 3 & 7;
}

INLINE struct lvalue peek_reg(const struct cursor *at, unsigned size)
{
    return in_register(at, register_number(at, middle_field(at), REX_R), size);
}

INLINE bool names_memory(const struct cursor *at)
{
    return *at->next < 0xc0;
}

// Takes ModRM, SIB and the displacement. `trailing` is the size of an immediate after them.
INLINE uint64_t take_address(struct cursor *at, unsigned trailing)
{
    unsigned modrm = *at->next++, mod = modrm >> 6, base = modrm;
    uint64_t address = 0;
    if (modrm % 8 == HW_RSP) {
        base = *at->next++;
        unsigned index = register_number(at, base >> 3, REX_X);
        address = registers(at)[index == HW_RSP ? HW_ZERO : index] << (base >> 6);
    }
    if (!mod & (base % 8 == HW_RBP)) {
        address += take_signed(at, 4);
        return modrm % 8 == HW_RSP ? address : address + next_address(at) + trailing;
    }
    // `mod` is 0, 1 or 2 for 0, 1 or 4 bytes, and a branch on it could not be predicted.
    const int32_t displacements[] = {0, (int8_t)*at->next, (int32_t)hw_load32(at->next)};
    at->next += mod * mod;
    return address + registers(at)[register_number(at, base, REX_B)] + displacements[mod];
}

INLINE struct lvalue take_rm(struct cursor *at, unsigned size, unsigned trailing)
{
    if (names_memory(at))
        return (struct lvalue){in_memory(at, take_address(at, trailing)), size, true};
    return in_register(at, register_number(at, *at->next++, REX_B), size);
}

// The encodings of two operands, named in Intel's order.

INLINE struct operands rm_reg(struct cursor *at, unsigned size)
{
    uint64_t source = hw_load64(peek_reg(at, size).bytes);
    return (struct operands){take_rm(at, size, 0), source};
}

INLINE struct operands reg_rm(struct cursor *at, unsigned size, unsigned source_size)
{
    struct lvalue target = peek_reg(at, size), source = take_rm(at, source_size, 0);
    return source.bytes ? (struct operands){target, hw_load64(source.bytes)} : (struct operands){0};
}

INLINE struct operands rm_immediate(struct cursor *at, unsigned size, unsigned immediate_size)
{
    struct lvalue target = take_rm(at, size, immediate_size);
    return (struct operands){target, take_signed(at, immediate_size)};
}

INLINE struct operands register_immediate(struct cursor *at, unsigned number, unsigned size,
                                          unsigned immediate_size)
{
    return (struct operands){in_register(at, number, size), take_signed(at, immediate_size)};
}
