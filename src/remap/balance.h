// From estimates that need not agree with each other to counts that conserve flow.
#pragma once

#include "attribute/counts.h"
#include "remap/network.h"

// Flow may always enter at entry points, landing pads and blocks that nothing leads to, and leave
// where there is no way on. Elsewhere it may do so only if some is wished for.
struct hw_block_wishes {
    struct hw_wish enter, run, leave;
};

struct hw_wishes {
    struct hw_block_wishes *blocks;
    struct hw_wish *edges;
};

// Wishes for nothing, with no firmness.
hw_error *hw_wishes_init(struct hw_wishes *wishes, const struct hw_cfg *cfg,
                         struct hw_arena *arena);

// Sets the counts of all blocks and edges, and `entered`, to the flow that fits the wishes best.
hw_error *hw_balance(const struct hw_wishes *wishes, struct hw_func_counts *counts,
                     struct hw_arena *scratch);

// Sets `calls` and `weight`: every direct site calls as often as control comes to it. `indirect`
// are the calls of the other sites, by offset.
hw_error *hw_count_calls(struct hw_func_counts *counts, const struct hw_binary *binary,
                         const struct hw_call_count *indirect, size_t indirect_count,
                         struct hw_arena *arena);

// Zero counts for a function whose CFG has been built.
hw_error *hw_func_counts_init(struct hw_func_counts *counts, const struct hw_cfg *cfg,
                              struct hw_arena *arena);

// The nearest count to an estimate.
static inline uint64_t hw_whole_count(double amount)
{
    return amount < 0x1p63 ? (uint64_t)(amount + 0.5) : HW_COUNT_MAX;
}
