// From a binary to one that counts its own branches.
#pragma once

#include "pipeline/steps/load.h"
#include "rewrite/instrument/instrument.h"

// As for llvm-bolt.
#define HW_DEFAULT_COUNTS_FILE "/tmp/prof.fdata"

struct hw_instrument_request {
    struct hw_sources sources; // its profiles are not read
    const char *output;
    struct hw_counts_file file;
};

// A zeroed one is empty.
struct hw_instrumented {
    struct hw_target target;
    struct hw_exactness exactness;
};

hw_error *hw_instrument(const struct hw_instrument_request *request, const struct hw_env *env,
                        struct hw_instrumented *result);
void hw_instrumented_free(struct hw_instrumented *result);
