// How a rule's action reads its operands and writes its results. Reading anything unknown taints
// the instruction, and all that it writes after that is unknown too.
#pragma once

#include "arch/aarch64/emulator/emulator.h"

extern const struct hw_a64_rule hw_a64_integer_rules[], hw_a64_control_rules[],
    hw_a64_system_rules[], hw_a64_memory_rules[], hw_a64_atomic_rules[], hw_a64_structure_rules[],
    hw_a64_floating_rules[], hw_a64_shuffle_rules[], hw_a64_string_rules[], hw_a64_lane_rules[],
    hw_a64_sve_rules[];

#define ACTION(name)                                                                               \
    void name(HW_UNUSED struct hw_a64_emulator *emu, HW_UNUSED uint32_t word,                      \
              HW_UNUSED unsigned variant)

static inline uint64_t ones(unsigned count)
{
    return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

static inline int64_t sign_extend(uint64_t value, unsigned width)
{
    return (int64_t)(value << (64 - width)) >> (64 - width);
}

static inline uint64_t extend(uint64_t value, unsigned width, bool is_signed)
{
    return is_signed ? (uint64_t)sign_extend(value, width) : value & ones(width);
}

static inline unsigned leading_zeros(uint64_t value, unsigned width)
{
    return value ? __builtin_clzll(value) - (64 - width) : width;
}

// How many bits after the sign are the same as it.
static inline unsigned leading_signs(uint64_t value, unsigned width)
{
    return __builtin_clrsbll(sign_extend(value, width)) - (64 - width);
}

static inline uint64_t reverse_bits(uint64_t value, unsigned width)
{
    value = __builtin_bswap64(value);
    value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    return value >> (64 - width);
}

// The fields of an instruction.

static inline unsigned field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1U << width) - 1);
}

static inline uint64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (uint64_t)sign_extend(word >> low, width);
}

static inline bool bit(uint32_t word, unsigned number)
{
    return word >> number & 1;
}

#define RD field(word, 0, 5)
#define RN field(word, 5, 5)
#define RA field(word, 10, 5)
#define RM field(word, 16, 5)
#define WIDTH (32U << bit(word, 31))         // of the general registers, in bits
#define VECTOR_SIZE (8U << bit(word, 30))    // in bytes
#define LANE_SIZE (1U << field(word, 22, 2)) // likewise
#define IS_SCALAR bit(word, 28)              // an instruction of Advanced SIMD works on one lane

// The first cause counts.
static inline void halt(struct hw_a64_emulator *emu, enum hw_halt cause)
{
    emu->halt = emu->halt ?: cause;
}

// For what must be known: an address, or where to go. Returns whether the instruction may go on.
static inline bool is_known(struct hw_a64_emulator *emu)
{
    if (emu->tainted)
        halt(emu, HW_HALT_UNKNOWN);
    return !emu->tainted;
}

// General registers. Number 31 is the stack pointer for these two, and else reads as zero.

static inline uint64_t get_sp(struct hw_a64_emulator *emu, unsigned n)
{
    emu->tainted |= emu->cpu.unknown[n];
    return emu->cpu.x[n];
}

static inline void put_sp(struct hw_a64_emulator *emu, unsigned d, uint64_t value)
{
    emu->cpu.x[d] = value;
    emu->cpu.unknown[d] = emu->tainted;
}

static inline uint64_t get(struct hw_a64_emulator *emu, unsigned n)
{
    return n == HW_A64_SP ? 0 : get_sp(emu, n);
}

static inline void put(struct hw_a64_emulator *emu, unsigned d, uint64_t value)
{
    if (d != HW_A64_SP)
        put_sp(emu, d, value);
}

enum { FLAG_V = 1, FLAG_C = 2, FLAG_Z = 4, FLAG_N = 8 };

static inline unsigned get_flags(struct hw_a64_emulator *emu)
{
    emu->tainted |= emu->cpu.unknown_flags;
    return emu->cpu.flags;
}

static inline void put_flags(struct hw_a64_emulator *emu, unsigned flags)
{
    emu->cpu.flags = (uint8_t)flags;
    emu->cpu.unknown_flags = emu->tainted;
}

static inline bool holds(struct hw_a64_emulator *emu, unsigned condition)
{
    // A bit for each value of the flags.
    enum {
        N = 0xff00,
        Z = 0xf0f0,
        C = 0xcccc,
        V = 0xaaaa,
        HI = C & ~Z,
        GE = ~(N ^ V),
        GT = GE & ~Z
    };
    static const int truth[] = {Z, ~Z, C, ~C, N, ~N, V, ~V, HI, ~HI, GE, ~GE, GT, ~GT, ~0, ~0};
    return truth[condition] >> get_flags(emu) & 1;
}

// Vectors. Sizes are in bytes.

struct quad {
    uint8_t bytes[16];
};

static inline uint64_t lane(const uint8_t *bytes, unsigned index, unsigned size)
{
    bytes += index * size;
    return size == 1   ? *bytes
           : size == 2 ? hw_load16(bytes)
           : size == 4 ? hw_load32(bytes)
                       : hw_load64(bytes);
}

static inline void set_lane(uint8_t *bytes, unsigned index, unsigned size, uint64_t value)
{
    bytes += index * size;
    if (size == 1)
        memcpy(bytes, &value, 1);
    else if (size == 2)
        memcpy(bytes, &value, 2);
    else if (size == 4)
        memcpy(bytes, &value, 4);
    else
        memcpy(bytes, &value, 8);
}

static inline uint64_t get_lane(struct hw_a64_emulator *emu, unsigned n, unsigned index,
                                unsigned size)
{
    const struct hw_a64_vector *vector = &emu->cpu.vectors[n];
    emu->tainted |= (vector->unknown >> index * size & ones(size)) != 0;
    return lane(vector->bytes, index, size);
}

// The other lanes stay.
static inline void put_lane(struct hw_a64_emulator *emu, unsigned d, unsigned index, unsigned size,
                            uint64_t value)
{
    struct hw_a64_vector *vector = &emu->cpu.vectors[d];
    uint64_t marks = ones(size) << index * size;
    set_lane(vector->bytes, index, size, value);
    vector->unknown = emu->tainted ? vector->unknown | marks : vector->unknown & ~marks;
}

// What SVE has beyond 16 bytes is zeroed by every other instruction. To forget it is cheaper.
#define BEYOND_QUAD (~ones(16))

// A lane of Advanced SIMD.
static inline void insert_lane(struct hw_a64_emulator *emu, unsigned d, unsigned index,
                               unsigned size, uint64_t value)
{
    put_lane(emu, d, index, size, value);
    emu->cpu.vectors[d].unknown |= BEYOND_QUAD;
}

// `value` is zero beyond `size`.
static inline void put_quad(struct hw_a64_emulator *emu, unsigned d, const struct quad *value,
                            unsigned size)
{
    memcpy(emu->cpu.vectors[d].bytes, value, sizeof *value);
    emu->cpu.vectors[d].unknown = BEYOND_QUAD | (emu->tainted ? ones(size) : 0);
}

static inline void put_scalar(struct hw_a64_emulator *emu, unsigned d, unsigned size,
                              uint64_t value)
{
    struct quad result = {0};
    set_lane(result.bytes, 0, size, value);
    put_quad(emu, d, &result, size);
}

static inline void put_repeated(struct hw_a64_emulator *emu, unsigned d, unsigned vector_size,
                                unsigned size, uint64_t value)
{
    struct quad result = {0};
    for (unsigned i = 0; i * size < vector_size; i++)
        set_lane(result.bytes, i, size, value);
    put_quad(emu, d, &result, vector_size);
}

// The 8 bits that stand for a floating-point constant.
static inline uint64_t expand_constant(unsigned bits, unsigned size)
{
    unsigned fraction = size == 4 ? 23 : 52, exponent = 8 * size - 1 - fraction;
    uint64_t high = ((uint64_t)1 << (exponent - 3)) - bit(bits, 6);
    return (uint64_t)bit(bits, 7) << (8 * size - 1) | (high << 6 | bits % 64) << (fraction - 4);
}

// The result of a narrowing instruction, whose second form fills the upper half.
static inline void put_half(struct hw_a64_emulator *emu, uint32_t word, const struct quad *value)
{
    if (VECTOR_SIZE == 16 && !IS_SCALAR)
        insert_lane(emu, RD, 1, 8, hw_load64(value));
    else
        put_quad(emu, RD, value, 8);
}

// Lane `index` of Vm's lanes after Vn's, each of which has `count`.
static inline uint64_t get_joined(struct hw_a64_emulator *emu, uint32_t word, unsigned index,
                                  unsigned count, unsigned size)
{
    return index < count ? get_lane(emu, RN, index, size) : get_lane(emu, RM, index - count, size);
}

// The second operand of an instruction "by element".
static inline uint64_t get_element(struct hw_a64_emulator *emu, uint32_t word, unsigned size)
{
    unsigned index = bit(word, 11) << 2 | field(word, 20, 2);
    return get_lane(emu, size == 2 ? RM % 16 : RM, index * 2 / size, size);
}

// Memory. The CPU ignores an address's highest byte, where allocators may keep a tag.

static inline uint64_t untagged(uint64_t address)
{
    return address & ones(56);
}

// A pointer without its signature. In the kernel's half of the addresses, that has other bits.
static inline uint64_t stripped(struct hw_a64_emulator *emu, uint64_t pointer, uint64_t signature)
{
    emu->tainted |= signature && pointer >> 55 & 1;
    return pointer & ~signature;
}

// These two move up to 64 bytes, and halt if they cannot. Bit N of `unknown` stands for byte N.
static inline void read_memory(struct hw_a64_emulator *emu, uint64_t address, void *data,
                               unsigned size, uint64_t *unknown)
{
    if (!hw_view_read(&emu->view, untagged(address), data, size, unknown))
        halt(emu, HW_HALT_FAULT);
}

static inline void write_memory(struct hw_a64_emulator *emu, uint64_t address, const void *data,
                                unsigned size, uint64_t unknown)
{
    if (!hw_view_write(&emu->view, untagged(address), data, size, unknown))
        halt(emu, HW_HALT_FAULT);
}

// These move up to 8.
static inline uint64_t load(struct hw_a64_emulator *emu, uint64_t address, unsigned size)
{
    const uint8_t *in_place = hw_view_word(&emu->view, untagged(address));
    if (in_place)
        return hw_load64(in_place) & UINT64_MAX >> (64 - 8 * size);
    uint64_t value = 0, unknown;
    read_memory(emu, address, &value, size, &unknown);
    emu->tainted |= unknown != 0;
    return value;
}

static inline void store(struct hw_a64_emulator *emu, uint64_t address, unsigned size,
                         uint64_t value)
{
    uint8_t *in_place = emu->tainted ? NULL : hw_view_word(&emu->view, untagged(address));
    if (in_place)
        set_lane(in_place, 0, size, value);
    else
        write_memory(emu, address, &(uint64_t){value}, size, emu->tainted ? UINT64_MAX : 0);
}

// Actions for what is not modelled.

static inline ACTION(unsupported)
{
    halt(emu, HW_HALT_UNSUPPORTED);
}

// The variant says which kinds of register the instruction may write.
enum { XD = 1, VD = 2, PD = 4, FLAGS = 8 };

static inline ACTION(forget)
{
    emu->tainted = true;
    if (variant & XD)
        put(emu, RD, 0);
    if (variant & VD)
        emu->cpu.vectors[RD].unknown = UINT64_MAX;
    if (variant & PD)
        emu->cpu.unknown_predicates[RD % 16] = true;
    if (variant & FLAGS)
        put_flags(emu, 0);
}

static inline ACTION(do_nothing)
{
}
