// Which branches a recording has so far. Any thread may call these; all zeros is an empty one.
#pragma once

#include "arch/emulator.h"

enum { HW_COVERAGE_BITS = 20 };

struct hw_coverage {
    _Atomic uint64_t branches, distinct_branches;
    _Atomic uint8_t seen[(1 << HW_COVERAGE_BITS) / 8]; // by hash, so a few new ones pass for old
};

// Returns how many of them are new.
size_t hw_coverage_add(struct hw_coverage *coverage, const struct hw_taken_branch *branches,
                       size_t count);

// Whether the program is large, and much of the code that it runs must still be missing. An
// optimizer would take that code for cold, which harms more than any error in the counts.
bool hw_coverage_is_sparse(const struct hw_coverage *coverage);
