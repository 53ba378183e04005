// Profiles of any kinds, rounds and builds, brought to one set of branch counts. Traces add up as
// they are. Each file of fdata or YAML is laid over the CFGs on its own, and remapped if it is
// stale.
#pragma once

#include "pipeline/steps/feedback.h"

// What it took to get the counts.
struct hw_mixing_stats {
    struct hw_intake intake;
    double unseen; // see counts/enough.h; 0 unless all the branches come from traces
    bool is_remapped;
    struct hw_remap_stats remapped; // of the last profile that was
    struct hw_infer_stats inferred;
};

// Lays the profile over the CFGs, and remaps it if it does not fit.
hw_error *hw_remap_if_stale(struct hw_feedback *feedback, struct hw_mixing_stats *stats);

// A zeroed mixture is empty.
struct hw_mixture {
    struct hw_inputs traces;
    struct hw_counts branches, samples;
    hw_error *emptiness; // that of a profile without counts, which matters only if all are so
    struct hw_mixing_stats stats;
};

// `input` is from hw_perf_open().
hw_error *hw_mixture_read(struct hw_mixture *mixture, struct hw_target *target, const char *path,
                          struct hw_input *input);
// Takes over the counts of `feedback`.
hw_error *hw_mixture_add(struct hw_mixture *mixture, struct hw_feedback *feedback);

// Brings the traces and the plain samples into `branches`.
hw_error *hw_mixture_finish(struct hw_mixture *mixture, struct hw_target *target);
void hw_mixture_free(struct hw_mixture *mixture);
