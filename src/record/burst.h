// How long a burst is.
//
// Bursts start in proportion to time, so slow code gets more than its share of them. If all had the
// same length, its counts would come out too high: threefold for a sort beside ordinary code. So a
// burst ends early once it has met more of what stalls a CPU than ordinary code does in a whole
// one: branches that cannot be predicted, or new pages of data.
//
// While a recording is thin, new code matters most, and it comes in clusters. Then a burst starts
// out shorter, and earns more steps with each branch that it is the first to see.
#pragma once

#include "record/coverage.h"
#include "record/record.h"

enum { HW_LONGEST_FREE_BURST = 120000, HW_FORECAST_BITS = 12 };

// Expects that four taken branches are followed by the same one as last time. The first time is not
// held against it: code that has been seen only once is what a profile can least afford to lose.
struct hw_predictor {
    uint32_t history;
    size_t mispredictions;
    struct hw_forecast {
        uint32_t history;
        uint16_t next;
    } forecasts[1 << HW_FORECAST_BITS];
};

struct hw_burst {
    struct hw_coverage *coverage;
    struct hw_taken_branch *branches;
    size_t count;        // of `branches`
    size_t steps, limit; // instructions so far, and in all
    bool seeks_new_code;
    struct hw_predictor predictor;
};

// For at most `limit` instructions; if that is 0, for as many as suit the coverage.
void hw_burst_begin(struct hw_burst *burst, size_t limit, struct hw_coverage *coverage,
                    struct hw_taken_branch *branches);

// Emulates until the burst is over, or until a halt, after which it may go on. Returns the last
// run.
struct hw_run hw_burst_run(struct hw_burst *burst, const struct hw_emulation *emulation,
                           struct hw_emulator *emulator);
