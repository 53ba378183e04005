// From a command to an overlay that has been checked and timed.
#pragma once

#include "pipeline/compare.h"
#include "pipeline/optimize_all.h"

enum hw_try_step { HW_TRY_REHEARSE, HW_TRY_RECORD, HW_TRY_OPTIMIZE, HW_TRY_COMPARE };

// A zeroed result is empty.
struct hw_tried {
    double seconds, cpu_seconds; // of one run, as installed
    unsigned recordings;
    struct hw_optimized_all optimized;
    struct hw_race_result race;
};

struct hw_try_request {
    struct hw_compare_request compare; // its `dir` is the overlay to make
    // Called with `env->user` as each step begins, and with what is known by then.
    void (*announce)(void *user, enum hw_try_step step, const struct hw_tried *tried);
};

// The directory is made, or replaced, only if the optimized command has behaved as the installed
// one does. The caller must have no other thread.
hw_error *hw_try(const struct hw_try_request *request, const struct hw_interrupts *interrupts,
                 const struct hw_env *env, struct hw_tried *tried);
void hw_tried_free(struct hw_tried *tried);
