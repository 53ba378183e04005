// Works out the branch counts that a profile lacks.
#pragma once

#include "counts/job.h"

struct hw_infer_stats {
    uint64_t samples;
    uint64_t sampled_blocks;
    uint64_t funcs, blocks; // with counts afterwards
};

// Replaces the plain samples of a job, which has been attributed, with the most likely counts that
// conserve flow. Any other profile is left as it is, and `stats->samples` is then 0.
hw_error *hw_infer(struct hw_job *job, struct hw_infer_stats *stats);

// Adds the fall-throughs that fdata and YAML lack in the functions for which BOLT has no CFG.
hw_error *hw_restore_fall_throughs(struct hw_counts *counts);
