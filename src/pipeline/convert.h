// From profiles of any kind to BOLT's formats: for one binary, for all that ran, or for a new
// build.
#pragma once

#include "pipeline/steps/load.h"
#include "pipeline/steps/save.h"

struct hw_convert_request {
    struct hw_sources sources;
    struct hw_profile_outputs outputs;
    bool infers; // turn plain samples into branch counts
};

// A zeroed result is empty.
struct hw_converted {
    struct hw_loaded loaded;
    struct hw_infer_stats inferred;
    struct hw_remap_stats remapped;
};

hw_error *hw_convert(const struct hw_convert_request *request, const struct hw_env *env,
                     struct hw_converted *result);

// The same for profiles of another build.
hw_error *hw_convert_stale(const struct hw_convert_request *request, const struct hw_env *env,
                           struct hw_converted *result);

typedef void hw_saved_fn(void *user, const struct hw_feedback *feedback,
                         const struct hw_profile_outputs *outputs);

// Converts recordings for every object that they have counts in. There is no binary, and the
// outputs are directories. `saved` is told of each object's files, with the user of `env`.
hw_error *hw_convert_all(const struct hw_convert_request *request, const struct hw_env *env,
                         hw_saved_fn *saved);

static inline void hw_converted_free(struct hw_converted *result)
{
    hw_loaded_free(&result->loaded);
}
