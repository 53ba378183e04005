// From recordings to an overlay with a faster version of each file that ran enough.
#pragma once

#include "pipeline/optimize.h"

// What became of one installed file.
struct hw_file_outcome {
    const char *path;
    double percent;    // of all that was recorded
    hw_error *refusal; // NULL if it is in the overlay

    bool was_optimized; // what ran was an earlier output
    struct hw_mixing_stats mixing;
    struct hw_rewrite_summary summary;
    uint64_t hot_size;
    struct hw_buf details; // for page.h, if they were asked for
};

// A zeroed result is empty.
struct hw_optimized_all {
    uint64_t samples;
    HW_VEC(struct hw_file_outcome) files; // that ran enough, with the most first
    size_t written;
    size_t minor_count; // the other files
    double minor_percent;
    struct hw_arena arena;
};

// `sources` have no binary, and at least one of their profiles is a recording. A file that cannot
// be optimized is no error, unless none can; `result` then says why. No other thread may be
// running.
hw_error *hw_optimize_all(const struct hw_sources *sources, const char *dir, bool with_details,
                          const struct hw_env *env, struct hw_optimized_all *result);
void hw_optimized_all_free(struct hw_optimized_all *result);
