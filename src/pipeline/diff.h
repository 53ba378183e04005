// Compares two profiles.
#pragma once

#include "bolt/overlap.h"

// One of the two profiles, and the layer of it that is compared.
struct hw_diff_side {
    const char *path;
    enum hw_format format;
    struct hw_profile profile;
};

// Starts out zeroed but for the two paths.
struct hw_diff {
    struct hw_diff_side before, after;
    struct hw_overlap overlap;
    struct hw_strings unnamed;  // functions of a stripped binary, as profiles call them
    HW_VEC(const char *) known; // and for each, what people do
};

// With `binary`, which may be NULL, the profiles may be of any kind.
hw_error *hw_diff_profiles(struct hw_diff *diff, const char *binary, const struct hw_env *env);
void hw_diff_free(struct hw_diff *diff);
