// Advanced SIMD that moves lanes or bits about, without arithmetic.
#include "arch/aarch64/emulator/access.h"

// The lowest set bit of this field gives a lane's size, and the bits above that its index.
static unsigned named_size(uint32_t word)
{
    return 1U << __builtin_ctz(RM | 8);
}

static unsigned named_index(uint32_t word)
{
    return RM / 2 / named_size(word);
}

static ACTION(repeat_lane)
{
    unsigned size = named_size(word);
    put_repeated(emu, RD, IS_SCALAR ? size : VECTOR_SIZE, size,
                 get_lane(emu, RN, named_index(word), size));
}

static ACTION(repeat_register)
{
    put_repeated(emu, RD, VECTOR_SIZE, named_size(word), get(emu, RN));
}

static ACTION(copy_register_to_lane)
{
    insert_lane(emu, RD, named_index(word), named_size(word), get(emu, RN));
}

static ACTION(copy_lane)
{
    unsigned size = named_size(word);
    insert_lane(emu, RD, named_index(word), size,
                get_lane(emu, RN, field(word, 11, 4) / size, size));
}

static ACTION(copy_lane_to_register)
{
    unsigned size = named_size(word);
    uint64_t value = extend(get_lane(emu, RN, named_index(word), size), 8 * size, !bit(word, 12));
    put(emu, RD, value & ones(32U << bit(word, 30)));
}

enum { UNZIP, TRANSPOSE, ZIP };

static ACTION(permute)
{
    unsigned size = LANE_SIZE, count = VECTOR_SIZE / size, part = bit(word, 14);
    struct quad result = {0};
    for (unsigned i = 0; i < count; i++) {
        unsigned from = variant == UNZIP       ? 2 * i + part
                        : variant == TRANSPOSE ? i % 2 * count + i / 2 * 2 + part
                                               : i % 2 * count + i / 2 + part * count / 2;
        set_lane(result.bytes, i, size, get_joined(emu, word, from, count, size));
    }
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

static ACTION(extract)
{
    struct quad result = {0};
    for (unsigned i = 0; i < VECTOR_SIZE; i++)
        result.bytes[i] = (uint8_t)get_joined(emu, word, field(word, 11, 4) + i, VECTOR_SIZE, 1);
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

static ACTION(look_up)
{
    struct quad result = {0};
    for (unsigned i = 0; i < VECTOR_SIZE; i++) {
        unsigned index = (unsigned)get_lane(emu, RM, i, 1);
        if (index / 16 <= field(word, 13, 2))
            result.bytes[i] = (uint8_t)get_lane(emu, (RN + index / 16) % 32, index % 16, 1);
        else if (bit(word, 12))
            result.bytes[i] = (uint8_t)get_lane(emu, RD, i, 1);
    }
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

// The variant is the size of the groups within which lanes are reversed.
static ACTION(reverse)
{
    struct quad result = {0};
    for (unsigned i = 0; i < VECTOR_SIZE; i++)
        result.bytes[i] = (uint8_t)get_lane(emu, RN, i ^ ((variant - 1) & -LANE_SIZE), 1);
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

enum logic { AND, BIC, ORR, ORN, EOR, BSL, BIT, BIF, NOT, RBIT, EOR3, BCAX };

static uint64_t combine(enum logic logic, uint64_t n, uint64_t m, uint64_t third)
{
    // clang-format off
    switch (logic) {
    case AND:  return n & m;
    case BIC:  return n & ~m;
    case ORR:  return n | m;
    case ORN:  return n | ~m;
    case EOR:  return n ^ m;
    case BSL:  return (third & n) | (~third & m);
    case BIT:  return (m & n) | (~m & third);
    case BIF:  return (~m & n) | (m & third);
    case NOT:  return ~n;
    case RBIT: return __builtin_bswap64(reverse_bits(n, 64));
    case EOR3: return n ^ m ^ third;
    default:   return n ^ (m & ~third);
    }
    // clang-format on
}

static ACTION(bitwise)
{
    bool is_unary = variant == NOT || variant == RBIT, has_third = variant >= BSL && !is_unary;
    struct quad result = {0};
    for (unsigned i = 0; i < VECTOR_SIZE / 8; i++) {
        uint64_t n = get_lane(emu, RN, i, 8), m = is_unary ? 0 : get_lane(emu, RM, i, 8);
        uint64_t third = has_third ? get_lane(emu, variant >= EOR3 ? RA : RD, i, 8) : 0;
        set_lane(result.bytes, i, 8, combine(variant, n, m, third));
    }
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

// 64 bits of the constant, before any inversion.
static uint64_t expand_immediate(uint64_t bits, unsigned mode, bool is_other)
{
    const uint64_t each_word = 0x100000001, each_half = 0x1000100010001;
    if (mode < 8)
        return (bits << 8 * (mode / 2)) * each_word;
    if (mode < 12)
        return (bits << 8 * (mode / 2 % 2)) * each_half;
    if (mode < 14)
        return (((bits + 1) << 8 * (mode - 11)) - 1) * each_word;
    if (mode == 15)
        return is_other ? expand_constant(bits, 8) : expand_constant(bits, 4) * each_word;
    uint64_t bytes = 0;
    for (unsigned i = 0; i < 8; i++)
        bytes |= (is_other ? bit(bits, i) * (uint64_t)0xff : bits) << 8 * i;
    return bytes;
}

static ACTION(with_immediate)
{
    unsigned mode = field(word, 12, 4);
    bool is_other = bit(word, 29), inverts = is_other && mode < 14;
    uint64_t value = expand_immediate(field(word, 16, 3) << 5 | RN, mode, is_other);
    struct quad result = {0};
    for (unsigned i = 0; i < VECTOR_SIZE / 8; i++)
        set_lane(result.bytes, i, 8,
                 mode < 12 && mode % 2
                     ? combine(inverts ? BIC : ORR, get_lane(emu, RD, i, 8), value, 0)
                     : value ^ -(uint64_t)inverts);
    put_quad(emu, RD, &result, VECTOR_SIZE);
}

// clang-format off
const struct hw_a64_rule hw_a64_shuffle_rules[] = {
    {"0Q0 S1110 000 iiiii 0 0000 1 nnnnn ddddd",     repeat_lane},
    {"0Q0 01110 000 iiiii 0 0001 1 nnnnn ddddd",     repeat_register},
    {"010 01110 000 iiiii 0 0011 1 nnnnn ddddd",     copy_register_to_lane},
    {"011 01110 000 iiiii 0 jjjj 1 nnnnn ddddd",     copy_lane},
    {"0Q0 01110 000 iiiii 0 01U1 1 nnnnn ddddd",     copy_lane_to_register},
    {"0Q0 01110 ss0 mmmmm 0 p01 10 nnnnn ddddd",     permute, UNZIP},
    {"0Q0 01110 ss0 mmmmm 0 p10 10 nnnnn ddddd",     permute, TRANSPOSE},
    {"0Q0 01110 ss0 mmmmm 0 p11 10 nnnnn ddddd",     permute, ZIP},
    {"0Q1 01110 000 mmmmm 0 iiii 0 nnnnn ddddd",     extract},
    {"0Q0 01110 000 mmmmm 0 ll o 00 nnnnn ddddd",    look_up},
    {"0Q0 01110 ss1 00000 00001 0 nnnnn ddddd",      reverse, 8},
    {"0Q1 01110 ss1 00000 00001 0 nnnnn ddddd",      reverse, 4},
    {"0Q0 01110 ss1 00000 00011 0 nnnnn ddddd",      reverse, 2},
    {"0Q0 01110 001 mmmmm 00011 1 nnnnn ddddd",      bitwise, AND},
    {"0Q0 01110 011 mmmmm 00011 1 nnnnn ddddd",      bitwise, BIC},
    {"0Q0 01110 101 mmmmm 00011 1 nnnnn ddddd",      bitwise, ORR},
    {"0Q0 01110 111 mmmmm 00011 1 nnnnn ddddd",      bitwise, ORN},
    {"0Q1 01110 001 mmmmm 00011 1 nnnnn ddddd",      bitwise, EOR},
    {"0Q1 01110 011 mmmmm 00011 1 nnnnn ddddd",      bitwise, BSL},
    {"0Q1 01110 101 mmmmm 00011 1 nnnnn ddddd",      bitwise, BIT},
    {"0Q1 01110 111 mmmmm 00011 1 nnnnn ddddd",      bitwise, BIF},
    {"0Q1 01110 001 00000 01011 0 nnnnn ddddd",      bitwise, NOT},
    {"0Q1 01110 011 00000 01011 0 nnnnn ddddd",      bitwise, RBIT},
    {"110 01110 000 mmmmm 0 aaaaa nnnnn ddddd",      bitwise, EOR3},
    {"110 01110 001 mmmmm 0 aaaaa nnnnn ddddd",      bitwise, BCAX},
    {"0Qo 01111 00000 iii mmmm 01 iiiii ddddd",      with_immediate},
    {"0Qo S1111 00000 iii mmmm o1 iiiii ddddd",      forget, VD}, // lest it pass for a shift
    {0},
};
// clang-format on
