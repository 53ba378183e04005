// The comparisons and reductions of 16 bytes that string functions run all the time. lane.c has
// rules for them too, which take ten times as long.
#include "arch/aarch64/emulator/access.h"
#include "base/simd.h"

static hw_byte_lanes get_bytes(struct hw_a64_emulator *emu, unsigned n)
{
    emu->tainted |= (emu->cpu.vectors[n].unknown & ~BEYOND_QUAD) != 0;
    return (hw_byte_lanes)hw_lanes_load(emu->cpu.vectors[n].bytes);
}

static void put_bytes(struct hw_a64_emulator *emu, unsigned d, hw_byte_lanes bytes, unsigned size)
{
    struct quad result;
    hw_lanes_store(&result, (hw_lanes)bytes);
    put_quad(emu, d, &result, size);
}

typedef uint16_t half_lanes __attribute__((vector_size(16)));

// The low byte of each 16 bits of `a` and then of `b`, after a shift to the right.
static hw_byte_lanes narrowed(hw_byte_lanes a, hw_byte_lanes b, unsigned shift)
{
    return __builtin_shufflevector((hw_byte_lanes)((half_lanes)a >> shift),
                                   (hw_byte_lanes)((half_lanes)b >> shift), 0, 2, 4, 6, 8, 10, 12,
                                   14, 16, 18, 20, 22, 24, 26, 28, 30);
}

enum { CMEQ, CMEQ_ZERO, CMHS, UMAXP, UMINP, ADDP };

static ACTION(compare_bytes)
{
    hw_byte_lanes a = get_bytes(emu, RN);
    hw_byte_lanes b = variant == CMEQ_ZERO ? (hw_byte_lanes){0} : get_bytes(emu, RM);
    put_bytes(emu, RD, (hw_byte_lanes)(variant == CMHS ? a >= b : a == b), 16);
}

static ACTION(join_pairs)
{
    hw_byte_lanes n = get_bytes(emu, RN), m = get_bytes(emu, RM);
    hw_byte_lanes a = narrowed(n, m, 0), b = narrowed(n, m, 8);
    hw_byte_lanes takes_a = (hw_byte_lanes)(variant == UMAXP ? a > b : a < b);
    put_bytes(emu, RD, variant == ADDP ? a + b : (a & takes_a) | (b & ~takes_a), 16);
}

static ACTION(shift_and_narrow)
{
    put_bytes(emu, RD, narrowed(get_bytes(emu, RN), (hw_byte_lanes){0}, 8 - field(word, 16, 3)), 8);
}

// clang-format off
const struct hw_a64_rule hw_a64_string_rules[] = {
    {"011 01110 001 mmmmm 100011 nnnnn ddddd",    compare_bytes, CMEQ},
    {"010 01110 001 00000 100110 nnnnn ddddd",    compare_bytes, CMEQ_ZERO},
    {"011 01110 001 mmmmm 001111 nnnnn ddddd",    compare_bytes, CMHS},
    {"011 01110 001 mmmmm 101001 nnnnn ddddd",    join_pairs, UMAXP},
    {"011 01110 001 mmmmm 101011 nnnnn ddddd",    join_pairs, UMINP},
    {"010 01110 001 mmmmm 101111 nnnnn ddddd",    join_pairs, ADDP},
    {"000 01111 000 01bbb 100001 nnnnn ddddd",    shift_and_narrow},
    {0},
};
// clang-format on
