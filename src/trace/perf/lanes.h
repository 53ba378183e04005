// Four numbers that are worked on at once. Every x86-64 and AArch64 CPU has instructions for these.
#pragma once

#include "base/util.h"

enum { HW_LANES = 4 };

// A comparison yields all ones in the lanes where it holds.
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
