// Four numbers at a time, for the loops that visit every pair of blocks. Their arrays are padded,
// so that no loop needs a tail. A comparison gives a mask: all ones in the lanes where it holds.
#pragma once

#include <stdint.h>

enum { HW_LANES = 4 };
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
