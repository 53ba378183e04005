// Sixteen bytes that are worked on at once, in the compiler's own vector types: SSE2 on x86-64, and
// NEON on AArch64. A comparison yields a mask, which is all ones in the lanes where it holds.
#pragma once

#include "base/util.h"

#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

enum { HW_LANES = 4 };

typedef uint8_t hw_byte_lanes __attribute__((vector_size(16)));
typedef uint32_t hw_lanes __attribute__((vector_size(16)));
typedef uint64_t hw_wide_lanes __attribute__((vector_size(16)));

typedef hw_lanes hw_unaligned_lanes __attribute__((aligned(1), may_alias));

static inline hw_lanes hw_lanes_load(const void *from)
{
    return *(const hw_unaligned_lanes *)from;
}

static inline void hw_lanes_store(void *to, hw_lanes lanes)
{
    *(hw_unaligned_lanes *)to = lanes;
}

// Lane `i`, a constant, in every lane.
#define HW_LANES_ALL(lanes, i) __builtin_shufflevector(lanes, lanes, i, i, i, i)

static inline bool hw_lanes_any(hw_lanes lanes)
{
    return ((hw_wide_lanes)lanes)[0] | ((hw_wide_lanes)lanes)[1];
}

// Lanes 0 and 2 of `a`, and then those of `b`.
static inline hw_lanes hw_lanes_even(hw_lanes a, hw_lanes b)
{
    return __builtin_shufflevector(a, b, 0, 2, 4, 6);
}

static inline hw_lanes hw_lanes_odd(hw_lanes a, hw_lanes b)
{
    return __builtin_shufflevector(a, b, 1, 3, 5, 7);
}

// A bit for each byte of a mask.
static inline uint64_t hw_mask_bits(hw_byte_lanes mask)
{
#ifdef __SSE2__
    typedef char chars __attribute__((vector_size(16)));
    return (uint16_t)__builtin_ia32_pmovmskb128((chars)mask);
#elif defined __ARM_NEON
    uint8x16_t bits = (uint8x16_t)((hw_wide_lanes)mask & 0x8040201008040201);
    return vaddvq_u16((uint16x8_t)vzip1q_u8(bits, vextq_u8(bits, bits, 8)));
#else
    hw_wide_lanes bits = ((hw_wide_lanes)mask & 0x0101010101010101) * 0x0102040810204080 >> 56;
    return bits[0] | bits[1] << 8;
#endif
}

// These two may lie anywhere in an array of their elements.
typedef float hw_floats __attribute__((vector_size(4 * HW_LANES), aligned(4), may_alias));
typedef int32_t hw_ints __attribute__((vector_size(4 * HW_LANES), aligned(4), may_alias));

#define hw_floats_at(pointer) (*(hw_floats *)(pointer))
#define hw_ints_at(pointer) (*(hw_ints *)(pointer))

static inline hw_floats hw_splat(float value)
{
    return (hw_floats){value, value, value, value};
}

static inline hw_floats hw_select(hw_ints mask, hw_floats yes, hw_floats no)
{
    return (hw_floats)((mask & (hw_ints)yes) | (~mask & (hw_ints)no));
}

// `value` where the mask is set, and 0 elsewhere.
static inline hw_floats hw_where(hw_ints mask, float value)
{
    return (hw_floats)(mask & (hw_ints)hw_splat(value));
}

static inline hw_floats hw_max_lanes(hw_floats a, hw_floats b)
{
    return hw_select(a > b, a, b);
}

static inline hw_floats hw_abs_lanes(hw_floats value)
{
    return (hw_floats)((hw_ints)value & INT32_MAX);
}
