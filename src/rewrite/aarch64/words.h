// The few AArch64 instructions that the rewriter reads and writes, as 32-bit words.
#pragma once

#include "arch/arch.h"

enum { A64_SIZE = 4, A64_PAGE = 4096, A64_EXCLUSIVE_SPAN = 128 };
enum { A64_IP0 = 16, A64_IP1 = 17, A64_LINK = 30, A64_SP = 31, A64_ZERO = 31 };

#define A64_NOP 0xd503201fu
#define A64_BTI 0xd503241fu
#define A64_BTI_C 0xd503245fu
#define A64_BTI_J 0xd503249fu
#define A64_BTI_JC 0xd50324dfu
#define A64_B 0x14000000u
#define A64_BL 0x94000000u
#define A64_BR 0xd61f0000u
#define A64_BLR 0xd63f0000u
#define A64_RET_THROUGH 0xd65f0000u
#define A64_RET 0xd65f03c0u

static inline uint32_t a64_bits(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1u << width) - 1);
}

static inline int64_t a64_signed_bits(uint32_t word, unsigned low, unsigned width)
{
    int64_t sign = (int64_t)1 << (width - 1);
    return (a64_bits(word, low, width) ^ sign) - sign;
}

// The registers in the usual fields: the result, or what is stored; the base; the index.
static inline unsigned a64_rd(uint32_t word)
{
    return word & 31;
}

static inline unsigned a64_rn(uint32_t word)
{
    return a64_bits(word, 5, 5);
}

static inline unsigned a64_rm(uint32_t word)
{
    return a64_bits(word, 16, 5);
}

// 0, which is a trap, for an offset outside `code`.
static inline uint32_t a64_word(struct hw_code code, size_t offset)
{
    return offset < code.size && code.size - offset >= A64_SIZE ? hw_load32(code.bytes + offset)
                                                                : 0;
}

static inline bool a64_is_adr(uint32_t word)
{
    return (word & 0x9f000000) == 0x10000000;
}

static inline bool a64_is_adrp(uint32_t word)
{
    return (word & 0x9f000000) == 0x90000000;
}

static inline bool a64_is_literal_load(uint32_t word)
{
    return (word & 0x3b000000) == 0x18000000;
}

// What one of those three refers to, if it is at `address`.
static inline uint64_t a64_operand(uint32_t word, uint64_t address)
{
    uint64_t distance = (uint64_t)a64_signed_bits(word, 5, 19) * 4;
    if (a64_is_literal_load(word))
        return address + distance;
    distance += a64_bits(word, 29, 2);
    return a64_is_adr(word) ? address + distance : (address / A64_PAGE + distance) * A64_PAGE;
}

// add xD, xN, #imm12
static inline bool a64_is_add_low(uint32_t word)
{
    return (word & 0xffc00000) == 0x91000000;
}

// mov xD, xM, or the same with w
static inline bool a64_is_move(uint32_t word)
{
    return (word & 0x7fe0ffe0) == 0x2a0003e0;
}

static inline bool a64_is_access(uint32_t word)
{
    return (word & 0x0a000000) == 0x08000000;
}

// The load or the store of an exclusive sequence.
static inline bool a64_is_exclusive(uint32_t word)
{
    return (word & 0x3fa00000) == 0x08000000 || (word & 0xbfa00000) == 0x88200000;
}

// A load or store at [xN, #imm12].
static inline bool a64_is_access_low(uint32_t word)
{
    return (word & 0x3b000000) == 0x39000000;
}

// What an `add` or access of those forms adds to its base.
static inline uint32_t a64_low_offset(uint32_t word)
{
    unsigned scale = (word & 0x04800000) == 0x04800000 ? 4 : word >> 30;
    return a64_bits(word, 10, 12) << (a64_is_add_low(word) ? 0 : scale);
}

// A 64-bit multiply-add, which a Cortex-A53 may get wrong just after an access.
static inline bool a64_accumulates(uint32_t word)
{
    return word >> 24 == 0x9b && a64_bits(word, 10, 5) != A64_ZERO;
}

// The bits in which a direct call, branch or jump has its distance; 0 for any other instruction.
static inline uint32_t a64_distance_mask(uint32_t word)
{
    if (a64_bits(word, 26, 5) == 0x05) // b, bl
        return 0x03ffffff;
    if (word >> 24 == 0x54 || a64_bits(word, 25, 6) == 0x1a) // b.cond, cbz, cbnz
        return 0x00ffffe0;
    if (a64_bits(word, 25, 6) == 0x1b) // tbz, tbnz
        return 0x0007ffe0;
    return a64_bits(word, 25, 6) == 0x3a ? 0x00003fe0 : 0; // cb<cond>
}

// These two are for such a transfer. It reaches less far than the first says, either way.
static inline int64_t a64_reach(uint32_t word)
{
    return (int64_t)2 << __builtin_popcount(a64_distance_mask(word));
}

static inline int64_t a64_distance(uint32_t word)
{
    uint32_t mask = a64_distance_mask(word);
    return A64_SIZE *
           a64_signed_bits(word, (unsigned)__builtin_ctz(mask), (unsigned)__builtin_popcount(mask));
}

// A conditional branch, with the bit that inverts it set to `condition`. In place of any other
// instruction, that is b.eq or b.ne.
static inline uint32_t a64_with_condition(uint32_t branch, uint32_t condition)
{
    branch = a64_distance_mask(branch) ? branch : 0x54000000;
    unsigned bit = branch >> 24 == 0x54 ? 0 : 24;
    return (branch & ~(1u << bit)) | condition << bit;
}

static inline bool a64_is_transfer(uint32_t word)
{
    return a64_distance_mask(word) || word >> 25 == 0x6b;
}

// Whether an indirect transfer may land on it: bti, paciasp or pacibsp.
static inline bool a64_is_landing(uint32_t word)
{
    return (word & 0xffffff3f) == 0xd503241f || (word & 0xffffffbf) == 0xd503233f;
}

// Writes instructions one after the other.
struct a64_writer {
    uint8_t *out;
    uint64_t address;
};

static inline void a64_put(struct a64_writer *writer, uint32_t word)
{
    writer->out = mempcpy(writer->out, &word, sizeof word);
    writer->address += sizeof word;
}

// The direct transfer `word`, with a new target.
static inline void a64_put_transfer(struct a64_writer *writer, uint32_t word, uint64_t target)
{
    uint32_t mask = a64_distance_mask(word);
    uint32_t distance = (uint32_t)(target - writer->address) / A64_SIZE;
    a64_put(writer, (word & ~mask) | (distance << __builtin_ctz(mask) & mask));
}

static inline void a64_put_page(struct a64_writer *writer, unsigned reg, uint64_t target)
{
    uint32_t pages = (uint32_t)(target / A64_PAGE - writer->address / A64_PAGE);
    a64_put(writer, 0x90000000 | (pages & 3) << 29 | a64_bits(pages, 2, 19) << 5 | reg);
}

static inline void a64_put_low(struct a64_writer *writer, unsigned reg, uint64_t target)
{
    a64_put(writer, 0x91000000 | (uint32_t)(target % A64_PAGE) << 10 | reg << 5 | reg);
}

static inline void a64_put_address(struct a64_writer *writer, unsigned reg, uint64_t target)
{
    a64_put_page(writer, reg, target);
    a64_put_low(writer, reg, target);
}
