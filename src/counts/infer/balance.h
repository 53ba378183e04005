// From observations that need not agree with each other to counts that conserve flow.
#pragma once

#include "counts/counts.h"
#include "counts/infer/circulation.h"

// Flow may always enter at entry points, landing pads and blocks that nothing leads to, and leave
// where there is no way on. Elsewhere it may do so only if some was observed to.
struct hw_block_observations {
    struct hw_observation enter, run, leave;
};

struct hw_observations {
    struct hw_block_observations *blocks;
    struct hw_observation *edges;
};

// Counts of zero, with no weight.
hw_error *hw_observations_init(struct hw_observations *observed, const struct hw_cfg *cfg,
                               struct hw_arena *arena);

// Sets the counts of all blocks and edges, and `entered`, to the flow that fits the observations
// best.
hw_error *hw_balance(const struct hw_observations *observed, struct hw_func_counts *counts,
                     struct hw_arena *scratch);

// The nearest count to an estimate.
static inline uint64_t hw_whole_count(double amount)
{
    return amount < 0x1p63 ? (uint64_t)(amount + 0.5) : HW_COUNT_MAX;
}
