// From a binary and its profiles to a faster binary.
#pragma once

#include "pipeline/steps/load.h"
#include "pipeline/steps/mixture.h"
#include "rewrite/rewrite.h"

struct hw_optimize_request {
    struct hw_sources sources;
    const char *output;
    bool writes_order; // the output is the order of the hot functions, for a linker
    uint64_t seed;     // above 0: there is no profile, and the layout is random
};

// What the stages have made, and their figures. A zeroed one is empty, and it must not move.
struct hw_optimized {
    struct hw_target target;
    struct hw_mixture profile;
    struct hw_layout layout;
    size_t ordered; // the functions in the order for a linker
    struct hw_rewritten rewritten;
    struct hw_rewrite_summary summary;
};

// The binary may be an earlier output, which then stands for the file that it was made from.
hw_error *hw_optimize(const struct hw_optimize_request *request, const struct hw_env *env,
                      struct hw_optimized *result);
void hw_optimized_free(struct hw_optimized *result);

// What there is to do without a profile.
hw_error *hw_copy_binary(const char *path, const char *output_path, const struct hw_env *env);

// Its stages, for jobs that come by their profiles in other ways.

// The way to read profiles for a job that replaces `output`.
struct hw_load_options hw_options_to_optimize(struct hw_load_options options, const char *output);
// Lays out the code by the profile, which has been gathered for `target`.
hw_error *hw_optimize_plan(struct hw_target *target, struct hw_optimized *result);
// The same by feedback, which is remapped and inferred as needed, and must outlive the result.
hw_error *hw_optimize_plan_by(struct hw_feedback *feedback, struct hw_optimized *result);
// Replaces the file at `path`.
hw_error *hw_optimize_save(const struct hw_target *target, const char *path,
                           struct hw_optimized *result);
// Writes the new file, for the caller to commit.
hw_error *hw_optimize_rewrite(const struct hw_target *target, struct hw_output *output,
                              struct hw_optimized *result);
