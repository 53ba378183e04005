// Instructions on the general registers.
#include "arch/aarch64/emulator/access.h"

#define SETS_FLAGS bit(word, 29)
#define SUBTRACTS bit(word, 30)

static inline uint64_t fitted(uint32_t word, uint64_t value)
{
    return WIDTH == 64 ? value : (uint32_t)value;
}

enum shift { LSL, LSR, ASR, ROR };

// `amount` is less than `width`. The result may have stray bits above that.
static inline uint64_t shifted(uint64_t value, enum shift shift, unsigned amount, unsigned width)
{
    if (shift == LSL)
        return value << amount;
    if (shift == ASR)
        return (uint64_t)(sign_extend(value, width) >> amount);
    value &= ones(width);
    return value >> amount | (shift == ROR && amount ? value << (width - amount) : 0);
}

static inline uint64_t get_shifted(struct hw_a64_emulator *emu, uint32_t word)
{
    return shifted(get(emu, RM), field(word, 22, 2), field(word, 10, 6) & (WIDTH - 1), WIDTH);
}

static inline unsigned sign_and_zero(uint64_t result)
{
    return (result >> 63) * FLAG_N | (result == 0) * FLAG_Z;
}

// Words are moved to the top of a register, with ones below one of them to pass the carry on.
static inline unsigned flags_of_sum(uint32_t word, uint64_t a, uint64_t b, bool carry)
{
    if (WIDTH == 32) {
        a = a << 32 | (carry ? UINT32_MAX : 0);
        b <<= 32;
    }
    uint64_t sum = a + b + carry;
    return sign_and_zero(sum) | (carry ? sum <= a : sum < a) * FLAG_C |
           ((a ^ sum) & (b ^ sum)) >> 63;
}

static inline uint64_t add(struct hw_a64_emulator *emu, uint32_t word, uint64_t a, uint64_t b,
                           bool carry)
{
    b = SUBTRACTS ? ~b : b;
    if (SETS_FLAGS)
        put_flags(emu, flags_of_sum(word, a, b, carry));
    return fitted(word, a + b + carry);
}

static inline void add_to_sp(struct hw_a64_emulator *emu, uint32_t word, uint64_t addend)
{
    uint64_t sum = add(emu, word, get_sp(emu, RN), addend, SUBTRACTS);
    if (!SETS_FLAGS || RD != HW_A64_SP)
        put_sp(emu, RD, sum);
}

static ACTION(add_immediate)
{
    add_to_sp(emu, word, field(word, 10, 12) << variant);
}

static ACTION(add_extended)
{
    uint64_t addend = extend(get(emu, RM), 8U << field(word, 13, 2), bit(word, 15));
    add_to_sp(emu, word, addend << field(word, 10, 3));
}

static ACTION(add_shifted)
{
    uint64_t a = get(emu, RN), b = get_shifted(emu, word);
    put(emu, RD, add(emu, word, a, b, SUBTRACTS));
}

static ACTION(add_with_carry)
{
    uint64_t a = get(emu, RN), b = get(emu, RM);
    put(emu, RD, add(emu, word, a, b, get_flags(emu) & FLAG_C));
}

static ACTION(compare_if)
{
    if (holds(emu, field(word, 12, 4))) {
        uint64_t a = get(emu, RN), b = bit(word, 11) ? RM : get(emu, RM);
        add(emu, word, a, b, SUBTRACTS);
    } else {
        put_flags(emu, field(word, 0, 4));
    }
}

static ACTION(select_if)
{
    uint64_t value = holds(emu, field(word, 12, 4))
                         ? get(emu, RN)
                         : (get(emu, RM) ^ -(uint64_t)bit(word, 30)) + bit(word, 10);
    put(emu, RD, fitted(word, value));
}

enum logic { AND, ORR, EOR, ANDS };

static inline uint64_t combine(struct hw_a64_emulator *emu, uint32_t word, uint64_t b)
{
    enum logic logic = field(word, 29, 2);
    uint64_t a = get(emu, RN);
    uint64_t result = fitted(word, logic == ORR ? a | b : logic == EOR ? a ^ b : a & b);
    if (logic == ANDS)
        put_flags(emu, sign_and_zero(result << (64 - WIDTH)));
    return result;
}

static ACTION(move_register)
{
    put(emu, RD, fitted(word, get(emu, RM)));
}

static ACTION(logic_shifted)
{
    put(emu, RD, combine(emu, word, get_shifted(emu, word) ^ -(uint64_t)bit(word, 21)));
}

// The immediate is a rotated run of ones, in an element that is repeated.
static ACTION(logic_immediate)
{
    static const uint64_t repeats[] = {UINT64_MAX,
                                       0x5555555555555555,
                                       0x1111111111111111,
                                       0x0101010101010101,
                                       0x0001000100010001,
                                       0x0000000100000001,
                                       1};
    unsigned order = 31 - __builtin_clz(bit(word, 22) << 6 | field(~word, 10, 6) | 1);
    unsigned width = 1U << order;
    uint64_t run = ones(field(word, 10, order) + 1);
    uint64_t element = shifted(run, ROR, field(word, 16, order), width) & ones(width);
    uint64_t result = combine(emu, word, element * repeats[order]);
    if (field(word, 29, 2) != ANDS || RD != HW_A64_SP)
        put_sp(emu, RD, result);
}

enum { MOVN, MOVZ, MOVK };

static ACTION(move_wide)
{
    unsigned shift = 16 * field(word, 21, 2);
    uint64_t value = (uint64_t)field(word, 5, 16) << shift;
    if (variant == MOVK)
        value |= get(emu, RD) & ~(ones(16) << shift);
    put(emu, RD, fitted(word, variant == MOVN ? ~value : value));
}

static ACTION(take_address)
{
    uint64_t distance = signed_field(word, 5, 19) * 4 + field(word, 29, 2);
    put(emu, RD, ((emu->cpu.pc >> variant) + distance) << variant);
}

enum { SBFM, BFM, UBFM };

static ACTION(move_field)
{
    unsigned right = field(word, 16, 6) & (WIDTH - 1), top = field(word, 10, 6) & (WIDTH - 1);
    unsigned from = top >= right ? right : 0, to = top >= right ? 0 : WIDTH - right;
    unsigned length = top + 1 - from;
    uint64_t result = extend(get(emu, RN) >> from, length, variant == SBFM) << to;
    if (variant == BFM)
        result |= get(emu, RD) & ~(ones(length) << to);
    put(emu, RD, fitted(word, result));
}

static ACTION(extract)
{
    __uint128_t both = (__uint128_t)get(emu, RN) << WIDTH | fitted(word, get(emu, RM));
    put(emu, RD, fitted(word, (uint64_t)(both >> field(word, 10, 6))));
}

static ACTION(shift_by_register)
{
    uint64_t value = get(emu, RN), amount = get(emu, RM) & (WIDTH - 1);
    put(emu, RD, fitted(word, shifted(value, field(word, 10, 2), amount, WIDTH)));
}

static ACTION(divide)
{
    bool is_signed = bit(word, 10);
    uint64_t a = extend(get(emu, RN), WIDTH, is_signed), b = extend(get(emu, RM), WIDTH, is_signed);
    uint64_t quotient = !b                ? 0
                        : !is_signed      ? a / b
                        : b == UINT64_MAX ? -a
                                          : (uint64_t)((int64_t)a / (int64_t)b);
    put(emu, RD, fitted(word, quotient));
}

// The variant is the width of the factors.
static ACTION(multiply_and_add)
{
    bool is_signed = !bit(word, 23);
    uint64_t a = extend(get(emu, RN), variant, is_signed);
    uint64_t product = a * extend(get(emu, RM), variant, is_signed);
    put(emu, RD, fitted(word, get(emu, RA) + (bit(word, 15) ? -product : product)));
}

static ACTION(multiply_high)
{
    uint64_t a = get(emu, RN), b = get(emu, RM);
    put(emu, RD,
        bit(word, 23) ? (uint64_t)((__uint128_t)a * b >> 64)
                      : (uint64_t)((__int128_t)(int64_t)a * (int64_t)b >> 64));
}

static ACTION(checksum)
{
    uint32_t polynomial = bit(word, 12) ? 0x82f63b78 : 0xedb88320;
    unsigned width = 8U << field(word, 10, 2);
    uint64_t sum = (uint32_t)get(emu, RN) ^ (get(emu, RM) & ones(width));
    while (width--)
        sum = sum >> 1 ^ (sum & 1 ? polynomial : 0);
    put(emu, RD, sum);
}

static ACTION(reverse_bytes)
{
    uint64_t value = get(emu, RN), result = 0;
    unsigned last_in_group = (1U << field(word, 10, 2)) - 1;
    for (unsigned i = 0; i < 8; i++)
        result |= (value >> 8 * i & 0xff) << 8 * (i ^ last_in_group);
    put(emu, RD, fitted(word, result));
}

enum { RBIT, CLZ, CLS };

static ACTION(scan_bits)
{
    uint64_t value = fitted(word, get(emu, RN));
    put(emu, RD,
        variant == RBIT  ? reverse_bits(value, WIDTH)
        : variant == CLZ ? leading_zeros(value, WIDTH)
                         : leading_signs(value, WIDTH));
}

static ACTION(strip_signature)
{
    uint64_t pointer = get(emu, RD);
    put(emu, RD,
        stripped(emu, pointer,
                 bit(word, variant) ? emu->cpu.data_signature : emu->cpu.code_signature));
}

// clang-format off
const struct hw_a64_rule hw_a64_integer_rules[] = {
    {"0 ii 10000 iiiiiiiiiiiiiiiiiii ddddd",         take_address, 0},  // adr
    {"1 ii 10000 iiiiiiiiiiiiiiiiiii ddddd",         take_address, 12}, // adrp
    {"w o S 100010 0 iiiiiiiiiiii nnnnn ddddd",      add_immediate, 0},
    {"w o S 100010 1 iiiiiiiiiiii nnnnn ddddd",      add_immediate, 12},
    {"w oo 100100 N rrrrrr ssssss nnnnn ddddd",      logic_immediate},
    {"w 00 100101 hh iiiiiiiiiiiiiiii ddddd",        move_wide, MOVN},
    {"w 10 100101 hh iiiiiiiiiiiiiiii ddddd",        move_wide, MOVZ},
    {"w 11 100101 hh iiiiiiiiiiiiiiii ddddd",        move_wide, MOVK},
    {"w 00 100110 N rrrrrr ssssss nnnnn ddddd",      move_field, SBFM},
    {"w 01 100110 N rrrrrr ssssss nnnnn ddddd",      move_field, BFM},
    {"w 10 100110 N rrrrrr ssssss nnnnn ddddd",      move_field, UBFM},
    {"w 00 100111 N 0 mmmmm ssssss nnnnn ddddd",     extract},
    {"w 01 01010 00 0 mmmmm 000000 11111 ddddd",     move_register},
    {"w oo 01010 hh N mmmmm iiiiii nnnnn ddddd",     logic_shifted},
    {"w o S 01011 hh 0 mmmmm iiiiii nnnnn ddddd",    add_shifted},
    {"w o S 01011 00 1 mmmmm ooo iii nnnnn ddddd",   add_extended},
    {"w o S 11010000 mmmmm 000000 nnnnn ddddd",      add_with_carry},
    {"w o 1 11010010 mmmmm cccc i 0 nnnnn 0 ffff",   compare_if},
    {"w o 0 11010100 mmmmm cccc 0 o nnnnn ddddd",    select_if},
    {"w 00 11010110 mmmmm 0010 oo nnnnn ddddd",      shift_by_register},
    {"w 00 11010110 mmmmm 00001 o nnnnn ddddd",      divide},
    {"w 00 11010110 mmmmm 010 C ss nnnnn ddddd",     checksum},
    {"w 10 11010110 00000 000000 nnnnn ddddd",       scan_bits, RBIT},
    {"w 10 11010110 00000 0000 ss nnnnn ddddd",      reverse_bytes},
    {"w 10 11010110 00000 000100 nnnnn ddddd",       scan_bits, CLZ},
    {"w 10 11010110 00000 000101 nnnnn ddddd",       scan_bits, CLS},
    {"w 00 11011 000 mmmmm o aaaaa nnnnn ddddd",     multiply_and_add, 64},
    {"1 00 11011 U01 mmmmm o aaaaa nnnnn ddddd",     multiply_and_add, 32},
    {"1 00 11011 U10 mmmmm 0 11111 nnnnn ddddd",     multiply_high},
    {"1 10 11010110 00001 00 Z 1 D k nnnnn ddddd",   strip_signature, 11}, // aut; the bit for data
    {"1 10 11010110 00001 01000 D 11111 ddddd",      strip_signature, 10}, // xpac
    {"1 10 11010110 00001 00 Z 0 D k nnnnn ddddd",   forget, XD},          // pac
    {"1 00 11010110 mmmmm 001100 nnnnn ddddd",       forget, XD},          // pacga
    {"w 10 11010110 00000 00oooo nnnnn ddddd",       forget, XD},          // abs, cnt, ctz
    {"w 00 11010110 mmmmm 0110oo nnnnn ddddd",       forget, XD},          // min, max
    {"w 00 1000111 00 oo iiiiiiii nnnnn ddddd",      forget, XD},          // min, max
    {"w 01 11010000 iiiiii ooooo nnnnn 0 ffff",      forget, FLAGS},       // rmif, setf
    {0},
};
// clang-format on
