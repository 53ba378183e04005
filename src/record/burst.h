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

enum { HW_USUAL_BURST = 32000, HW_LONGEST_FREE_BURST = 120000 };

// As hw_emulator_run(), for at most `steps`; if that is 0, for as many as suit the coverage.
size_t hw_burst_run(struct hw_emulator *emulator, size_t steps, struct hw_coverage *coverage,
                    struct hw_taken_branch *branches);
