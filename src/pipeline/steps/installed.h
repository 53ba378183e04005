// The installed files that a set of profiles is about, and which of the profiles belong to each.
#pragma once

#include "pipeline/steps/load.h"
#include "pipeline/steps/recorded.h"

struct hw_installed_file {
    const char *path;            // where programs find it
    const char *source;          // where what is installed there can be read
    const char *code;            // the binary to optimize: that file, or the one it was made from
    struct hw_build_id build_id; // of the code
    hw_error *problem;           // why there is no code; or NULL
    bool was_optimized;          // an earlier output ran in its place
    uint64_t hits;

    hw_u32_vec recorded;             // the files of the recordings that count for it
    HW_VEC(struct hw_input *) texts; // the other profiles that do, unread; borrowed
};

// A zeroed one is empty.
struct hw_installed {
    struct hw_recorded recorded;
    HW_VEC(struct hw_installed_file) files; // with the most hits first
    HW_VEC(struct hw_input *) inputs;
    struct hw_arena arena;
};

// Reads the recordings among the profiles, and opens the others.
hw_error *hw_installed_find(struct hw_installed *installed, const struct hw_sources *sources,
                            const struct hw_env *env);
void hw_installed_free(struct hw_installed *installed);
