// The part of SVE that steers a loop and moves memory, which is all that memcpy and memset use on
// the CPUs that have it. What its arithmetic computes is unknown.
#include "arch/aarch64/emulator/access.h"

// The vector length. Without one, the instruction's effects mean nothing.
static unsigned length(struct hw_a64_emulator *emu)
{
    if (!emu->cpu.vector_length)
        halt(emu, HW_HALT_UNSUPPORTED);
    return emu->cpu.vector_length ?: 16;
}

// How many of the lanes a pattern names.
static unsigned counted(struct hw_a64_emulator *emu, uint32_t word)
{
    enum { POWER_OF_2, UP_TO_8 = 8, UP_TO_256 = 13, MULTIPLE_OF_4 = 29, MULTIPLE_OF_3, ALL };
    unsigned count = length(emu) / LANE_SIZE, pattern = RN;
    if (pattern == POWER_OF_2)
        return 1U << (31 - __builtin_clz(count));
    if (pattern >= MULTIPLE_OF_4)
        return count - count % (pattern == ALL ? 1 : pattern == MULTIPLE_OF_3 ? 3 : 4);
    unsigned fixed = pattern <= UP_TO_8 ? pattern : 8U << (pattern - UP_TO_8);
    return pattern <= UP_TO_256 && fixed <= count ? fixed : 0;
}

enum { CNT, INC, DEC, UQDEC };

static ACTION(count_lanes)
{
    uint64_t step = counted(emu, word) * (field(word, 16, 4) + 1);
    uint64_t old = variant == CNT ? 0 : get(emu, RD);
    if (variant == UQDEC) {
        old &= ones(32U << bit(word, 20));
        step = HW_MIN(step, old);
    }
    put(emu, RD, variant >= DEC ? old - step : old + step);
}

static ACTION(read_length)
{
    put(emu, RD, signed_field(word, 5, 6) * length(emu));
}

static ACTION(add_length)
{
    unsigned unit = length(emu) / (bit(word, 22) ? 8 : 1);
    put_sp(emu, RD, get_sp(emu, RM) + signed_field(word, 5, 6) * unit);
}

// A predicate has a bit for each byte, and a lane is active if its first one is set.
static void activate(struct hw_a64_emulator *emu, uint32_t word, unsigned count)
{
    emu->cpu.predicates[RD % 16] = UINT64_MAX / ones(LANE_SIZE) & ones(count * LANE_SIZE);
    emu->cpu.unknown_predicates[RD % 16] = emu->tainted;
}

static ACTION(activate_pattern)
{
    activate(emu, word, counted(emu, word));
}

static ACTION(activate_none)
{
    activate(emu, word, 0);
}

static ACTION(activate_while_less)
{
    unsigned width = 32U << bit(word, 12), lanes = length(emu) / LANE_SIZE, count = 0;
    uint64_t bias = bit(word, 11) ? 0 : (uint64_t)1 << (width - 1); // makes signed order unsigned
    uint64_t a = get(emu, RN) ^ bias, b = (get(emu, RM) ^ bias) & ones(width);
    for (; count < lanes; count++, a++)
        if (bit(word, 4) ? (a & ones(width)) > b : (a & ones(width)) >= b)
            break;
    activate(emu, word, count);
    put_flags(emu, (count ? FLAG_N : FLAG_Z) | (count < lanes) * FLAG_C);
}

enum { FROM_REGISTER, FROM_IMMEDIATE };

static ACTION(repeat)
{
    uint64_t value =
        variant == FROM_REGISTER ? get_sp(emu, RN) : signed_field(word, 5, 8) << 8 * bit(word, 13);
    for (unsigned i = 0; i < length(emu) / LANE_SIZE; i++)
        put_lane(emu, RD, i, LANE_SIZE, value);
}

// A contiguous load or store. A lane may be larger than its part of memory.
struct run {
    unsigned stored_size, size;
    bool loads, is_signed;
};

static void move_run(struct hw_a64_emulator *emu, uint32_t word, struct run run, bool has_index)
{
    unsigned count = length(emu) / run.size, governor = field(word, 10, 3);
    uint64_t first = has_index ? get(emu, RM) : signed_field(word, 16, 4) * count;
    uint64_t address = get_sp(emu, RN) + first * run.stored_size;
    emu->tainted |= emu->cpu.unknown_predicates[governor];
    if (!is_known(emu))
        return;
    for (unsigned i = 0; i < count; i++, address += run.stored_size) {
        bool is_active = emu->cpu.predicates[governor] >> i * run.size & 1;
        if (run.loads) {
            uint64_t value = is_active ? load(emu, address, run.stored_size) : 0;
            put_lane(emu, RD, i, run.size, extend(value, 8 * run.stored_size, run.is_signed));
        } else if (is_active) {
            store(emu, address, run.stored_size, get_lane(emu, RD, i, run.size));
        }
        emu->tainted = false;
    }
}

// A signed load has the complements of its two sizes.
static ACTION(load_run)
{
    bool is_signed = field(word, 23, 2) > field(word, 21, 2);
    uint32_t sizes = is_signed ? ~word : word;
    struct run run = {1U << field(sizes, 23, 2), 1U << field(sizes, 21, 2), true, is_signed};
    move_run(emu, word, run, variant == FROM_REGISTER);
}

static ACTION(store_run)
{
    struct run run = {1U << field(word, 23, 2), 1U << field(word, 21, 2)};
    if (run.stored_size > run.size)
        halt(emu, HW_HALT_UNSUPPORTED);
    else
        move_run(emu, word, run, variant == FROM_REGISTER);
}

// ldr and str, with which registers are saved.
static ACTION(move_whole)
{
    bool is_vector = bit(word, 14), stores = bit(word, 30);
    unsigned size = length(emu) / (is_vector ? 1 : 8), p = RD % 16;
    uint64_t address =
        get_sp(emu, RN) + (signed_field(word, 16, 6) * 8 + field(word, 10, 3)) * size;
    struct hw_a64_vector *vector = &emu->cpu.vectors[RD];
    uint64_t unknown = -(uint64_t)emu->cpu.unknown_predicates[p];
    void *data = is_vector ? (void *)vector->bytes : &emu->cpu.predicates[p];
    if (!is_known(emu))
        return;
    if (stores)
        write_memory(emu, address, data, size, is_vector ? vector->unknown : unknown);
    else
        read_memory(emu, address, data, size, is_vector ? &vector->unknown : &unknown);
    emu->cpu.unknown_predicates[p] = unknown != 0;
}

// clang-format off
const struct hw_a64_rule hw_a64_sve_rules[] = {
    {"00000100 ss 10 iiii 111000 ppppp ddddd",      count_lanes, CNT},
    {"00000100 ss 11 iiii 111000 ppppp ddddd",      count_lanes, INC},
    {"00000100 ss 11 iiii 111001 ppppp ddddd",      count_lanes, DEC},
    {"00000100 ss 1w iiii 111111 ppppp ddddd",      count_lanes, UQDEC},
    {"00000100 ss 1w iiii 1111oo ppppp ddddd",      forget, XD},
    {"00000100 0o 1 nnnnn 01010 iiiiii ddddd",      add_length},
    {"00000100 10 1 11111 01010 iiiiii ddddd",      read_length},
    {"00000100 oo 1 ooooo 0101o oooooo ooooo",      unsupported},
    {"00000100 oo o ooooo oooooo ooooo ddddd",      forget, VD},

    {"00000101 ss 1 00000 001110 nnnnn ddddd",      repeat, FROM_REGISTER},
    {"00000101 oo 1 01oo0 001110 nnnnn odddd",      forget, PD}, // pmov
    {"00000101 oo 1 ooooo 010ooo ooooo odddd",      forget, PD}, // permutations
    {"00000101 ss 1 o000o 101ggg nnnnn ddddd",      forget, XD}, // lasta, clasta
    {"00000101 oo o ooooo oooooo ooooo ddddd",      forget, VD},

    {"00100101 ss 1 mmmmm 000wU1 nnnnn edddd",      activate_while_less},
    {"00100101 ss 0 11000 111000 ppppp 0dddd",      activate_pattern},
    {"00100101 00 0 11000 111001 00000 0dddd",      activate_none},
    {"00100101 ss 1 11000 11h iiiiiiii ddddd",      repeat, FROM_IMMEDIATE},
    {"00100101 oo 1 ooooo 11oooo ooooo ddddd",      forget, VD},
    {"00100101 oo 1 ooooo 10oooo ooooo ddddd",      forget, VD | XD}, // counts of active lanes
    {"00100101 oo 1 ooooo 01oooo ooooo ooooo",      unsupported},     // several predicates
    {"0010010o oo o ooooo oooooo ooooo odddd",      forget, PD | FLAGS},

    {"01000101 oo 1 ooooo 100ooo ooooo odddd",      forget, PD | FLAGS}, // match
    {"01000101 oo 1 ooooo 111ooo ooooo ooooo",      unsupported},        // several vectors
    {"01100101 oo 0 ooooo o1oooo ooooo odddd",      forget, PD},         // comparisons
    {"01100101 oo 0 10ooo 001ooo ooooo odddd",      forget, PD},
    {"01o0010o oo o ooooo oooooo ooooo ddddd",      forget, VD},

    {"1010010 ssss 0iiii 101ggg nnnnn ttttt",       load_run, FROM_IMMEDIATE},
    {"1010010 ssss mmmmm 010ggg nnnnn ttttt",       load_run, FROM_REGISTER},
    {"1000010 110 iiiiii 0v0iii nnnnn ttttt",       move_whole},
    {"1110010 110 iiiiii 0v0iii nnnnn ttttt",       move_whole},
    {"1110010 ssss 0iiii 111ggg nnnnn ttttt",       store_run, FROM_IMMEDIATE},
    {"1110010 ssss mmmmm 010ggg nnnnn ttttt",       store_run, FROM_REGISTER},
    {"1o00010 oooo ooooo oooooo nnnnn ttttt",       forget, VD}, // gathers and broadcasts
    {0},
};
// clang-format on
