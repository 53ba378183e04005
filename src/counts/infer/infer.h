// Works out the branch counts that a profile lacks.
#pragma once

#include "counts/counts.h"

struct hw_infer_stats {
    uint64_t samples;
    uint64_t sampled_blocks;
    uint64_t funcs, blocks; // with counts afterwards
};

// Fills zeroed `counts` with the most likely branch counts that conserve flow, for plain `samples`.
hw_error *hw_infer(const struct hw_counts *samples, const struct hw_env *env,
                   struct hw_counts *counts, struct hw_infer_stats *stats);
