// The status flags as functions of values, and conditions as functions of the flags.
#pragma once

#include "arch/x86/emulator/access.h"

// A condition code is one of these, times two, plus one for its opposite.
enum hw_condition {
    HW_OVERFLOW,
    HW_BELOW,
    HW_EQUAL,
    HW_BELOW_OR_EQUAL,
    HW_SIGN,
    HW_PARITY,
    HW_LESS,
    HW_LESS_OR_EQUAL
};

static inline uint32_t hw_tested_flags(unsigned code)
{
    static const uint16_t tested[] = {
        [HW_OVERFLOW] = HW_OF,     [HW_BELOW] = HW_CF,
        [HW_EQUAL] = HW_ZF,        [HW_BELOW_OR_EQUAL] = HW_CF | HW_ZF,
        [HW_SIGN] = HW_SF,         [HW_PARITY] = HW_PF,
        [HW_LESS] = HW_SF | HW_OF, [HW_LESS_OR_EQUAL] = HW_SF | HW_OF | HW_ZF,
    };
    return tested[code / 2];
}

static inline bool hw_condition_holds(unsigned code, uint32_t flags)
{
    flags &= hw_tested_flags(code);
    flags = (flags & ~HW_OF) ^ (flags & HW_OF) / (HW_OF / HW_SF); // "less" is SF != OF
    return (flags != 0) != code % 2;
}

// ZF, SF and PF, as a result of `size` bytes sets them.
static inline uint32_t hw_result_flags(uint64_t result, unsigned size)
{
    return HW_ZF * !hw_unsigned(result, size) | HW_SF * hw_sign(result, size) |
           HW_PF * !__builtin_parity(result & 0xff);
}

// CF and OF after `sum` = `a` + `b`, with or without a carry.
static inline uint32_t hw_carry_flags(uint64_t a, uint64_t b, uint64_t sum, unsigned size)
{
    return HW_CF * hw_sign((a & b) | ((a | b) & ~sum), size) |
           HW_OF * hw_sign((a ^ sum) & (b ^ sum), size);
}

// The same after `rest` = `a` - `b`, with or without a borrow.
static inline uint32_t hw_borrow_flags(uint64_t a, uint64_t b, uint64_t rest, unsigned size)
{
    return hw_carry_flags(~a, b, ~rest, size);
}
