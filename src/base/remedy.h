// The ways out of an error or a warning that lie with the caller. Messages name no flags: the
// library says which remedies apply, and each front end puts them into its own words.
#pragma once

#include "base/env.h"

enum hw_remedy {
    HW_REMEDY_ALLOW_EMPTY = 1 << 0,
    HW_REMEDY_BINARY = 1 << 1, // compare profiles on their binary
    HW_REMEDY_BUILD_ID = 1 << 2,
    HW_REMEDY_CONVERT = 1 << 3,
    HW_REMEDY_DEBUG_FILE = 1 << 4,
    HW_REMEDY_FUNCTION_ORDER = 1 << 5,
    HW_REMEDY_IGNORE_BUILD_ID = 1 << 6,
    HW_REMEDY_INFER = 1 << 7,
    HW_REMEDY_INSPECT = 1 << 8,
    HW_REMEDY_ITRACE = 1 << 9,
    HW_REMEDY_MERGE = 1 << 10,
    HW_REMEDY_OLD_BINARY = 1 << 11,
    HW_REMEDY_PID = 1 << 12,
    HW_REMEDY_PLAIN_SAMPLES = 1 << 13,
    HW_REMEDY_PROFILE = 1 << 14, // give the file as a profile, not as the binary
    HW_REMEDY_REMAP = 1 << 15,
    HW_REMEDY_SKIP_FUNCS = 1 << 16,
    HW_REMEDY_SYMFS = 1 << 17,
    HW_REMEDY_YAML = 1 << 18,
    HW_REMEDY_ALLOW_SHORT = 1 << 19,
    HW_REMEDY_FIGURE = 1 << 20, // take the figure that a load generator prints
    HW_REMEDY_IGNORE_FAILURE = 1 << 21,
    HW_REMEDY_IGNORE_OUTPUT = 1 << 22,
    HW_REMEDY_NO_DAEMONS = 1 << 23,
};

// Returns `error`, which may be NULL, with `remedies` added.
static inline hw_error *hw_suggest(unsigned remedies, hw_error *error)
{
    if (error && error != hw_out_of_memory())
        error->remedies |= remedies;
    return error;
}

// The same for the warning that has just been given.
static inline void hw_hint(const struct hw_env *env, unsigned remedies)
{
    if (env->hint)
        env->hint(env->user, remedies);
}
