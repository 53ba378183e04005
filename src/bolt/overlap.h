// How alike two profiles are. Each is taken as a distribution: every count as a share of the
// profile's total. The overlap is the sum, over all that either counts, of the smaller share: 1 for
// the same distribution, however long each was recorded, and 0 for nothing in common.
#pragma once

#include "bolt/formats.h"

// The sum of the counts in the layer that `format` holds: branches, calls and samples, but not
// memory events.
double hw_profile_total(const struct hw_profile *profile, enum hw_format format);

// Sets `weights[func]`, for each of the profile's `funcs`, to the sum of the counts that start in
// it.
hw_error *hw_profile_weights(const struct hw_profile *profile, enum hw_format format,
                             hw_u64_vec *weights);

struct hw_func_overlap {
    const char *name; // borrowed from a profile; NULL for the code outside all functions
    uint64_t weights[2];
    double shares[2];
    double overlap;  // its part of the profiles' overlap
    bool is_changed; // its hash differs, so none of its blocks can be compared
};

struct hw_overlap {
    double totals[2];
    double overlap;
    double function_overlap;              // of the functions' shares alone
    HW_VEC(struct hw_func_overlap) funcs; // from the one that gained most to the one that lost most
};

// Compares the layers that `format` holds. Both have counts. `overlap` starts out zeroed.
hw_error *hw_overlap_measure(const struct hw_profile *before, const struct hw_profile *after,
                             enum hw_format format, struct hw_overlap *overlap);
void hw_overlap_free(struct hw_overlap *overlap);
