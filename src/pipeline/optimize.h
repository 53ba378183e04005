// From a binary and its profiles to a faster binary.
#pragma once

#include "pipeline/steps/load.h"
#include "rewrite/rewrite.h"

struct hw_optimize_request {
    struct hw_sources sources;
    const char *output;
    bool writes_order; // the output is the order of the hot functions, for a linker
    uint64_t seed;     // above 0: there is no profile, and the layout is random
};

// What the stages have made, and their figures. A zeroed one is empty.
struct hw_optimized {
    struct hw_loaded loaded;
    bool is_remapped;
    struct hw_remap_stats remapped;
    struct hw_infer_stats inferred;
    struct hw_layout layout;
    size_t ordered; // the functions in the order for a linker
    struct hw_rewritten rewritten;
    struct hw_rewrite_summary summary;
};

hw_error *hw_optimize(const struct hw_optimize_request *request, const struct hw_env *env,
                      struct hw_optimized *result);
void hw_optimized_free(struct hw_optimized *result);
