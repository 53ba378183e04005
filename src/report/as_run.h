// Reports show a binary as it ran, which takes a little more than BOLT's view of it: functions that
// BOLT gives up on have their fall-throughs, computed gotos count, and nothing is translated back
// through the BAT of a rewritten binary.
#pragma once

#include "counts/counts.h"

// Completes the counts that were laid over the CFGs from `profile`.
hw_error *hw_count_as_run(struct hw_counts *all, const struct hw_profile *profile);

// Whether a function takes part in the figures that BOLT has too: its counts fit it, and BOLT would
// optimize it. BOLT has no opinion of a rewritten binary, so there any CFG will do.
bool hw_is_measurable(const struct hw_counts *all, const struct hw_func_counts *counts);

// Visits the edges of a function's CFG, and then the computed gotos that the profile has seen.
// Start with only `counts` set.
struct hw_edge_walk {
    const struct hw_func_counts *counts;
    uint32_t next_edge, next_call;
    uint32_t from, to; // blocks
    struct hw_edge_count count;
};
bool hw_edge_walk_next(struct hw_edge_walk *walk);
