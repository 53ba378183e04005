// How long a burst is.
//
// Bursts start in proportion to time, so slow code gets more than its share of them. If all had the
// same length, its counts would come out too high: threefold for a garbage collector or a sort. So
// a burst has a budget of time instead, which is estimated from what stalls a CPU: new lines and
// pages of memory, and branches that cannot be predicted.
//
// While a recording is sparse, new code matters most, and it comes in clusters. Then a burst starts
// with half the budget, and earns more with each branch that it is the first to see. For the same
// cost, that finds a seventh more of a compiler's distinct branches.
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

// Times are in units of an instruction that does not stall.
struct hw_burst {
    struct hw_coverage *coverage;
    struct hw_taken_branch *branches;
    size_t count; // of `branches`
    size_t steps, most_steps;
    size_t budget;
    bool seeks_new_code;
    struct hw_predictor predictor;
};

// For at most `most_steps` instructions; if that is 0, for as many as suit the code.
struct hw_burst hw_burst_begin(size_t most_steps, struct hw_coverage *coverage,
                               struct hw_taken_branch *branches);

// Emulates until the burst is over, or until a halt, after which it may go on with a new view.
// Returns the last run.
struct hw_run hw_burst_run(struct hw_burst *burst, const struct hw_emulation *emulation,
                           struct hw_emulator *emulator);
