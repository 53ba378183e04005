// How long a burst is.
//
// Bursts start in proportion to time, so slow code gets more than its share of them. If all had the
// same length, its counts would come out too high: threefold for a sort beside ordinary code. So a
// burst ends early once it has met more of what stalls a CPU than ordinary code does in a whole
// one: branches that cannot be predicted, or new pages of data.
#pragma once

#include "record/x86/emulator.h"

// As hw_emulator_run(), for at most `steps`.
size_t hw_burst_run(struct hw_emulator *emulator, size_t steps, struct hw_taken_branch *branches);
