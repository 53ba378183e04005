// Counts on their way to the new code. Several old functions may contribute to one new one, and
// their contributions need not agree, so they are gathered first and then solved for together.
#pragma once

#include "base/vec.h"

// Runs that alignment has put on the new code.
struct hw_estimate {
    uint32_t func;
    enum hw_estimate_kind {
        HW_ESTIMATE_ENTER,
        HW_ESTIMATE_RUN,
        HW_ESTIMATE_LEAVE,
        HW_ESTIMATE_EDGE, // `item` is which edge of the block
        HW_ESTIMATE_CALL, // an indirect one; `item` is its offset in the block
    } kind;
    uint32_t block, item, callee;
    float mispredict_rate; // of an edge or call
    double amount;
};
typedef HW_VEC(struct hw_estimate) hw_estimate_vec;

// Consecutive estimates on one function, which count `scale` times. There are millions of them,
// so they stay where they were made, and only their batches are sorted.
struct hw_estimate_batch {
    uint32_t func, count;
    const struct hw_estimate *estimates;
    double scale;
};
typedef HW_VEC(struct hw_estimate_batch) hw_estimate_batch_vec;
