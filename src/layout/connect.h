// A recording sees only pieces of a run. But execution got to each block that it saw somehow, so
// the blocks on the way there are not cold either.
#pragma once

#include "counts/counts.h"

// The counts of a function, raised to 1 along those ways.
struct hw_connected {
    uint64_t *blocks; // never 0 for block 0
    uint64_t *edges;
};

// The function has blocks. The arrays live in `arena`.
hw_error *hw_connect(const struct hw_func_counts *counts, struct hw_arena *arena,
                     struct hw_connected *connected);
