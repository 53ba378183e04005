// Rewrites a binary so that it counts its own branches and calls, and writes them as fdata.
//
// Every block is copied, and each edge gets a counter of its own. Nothing is derived from the flow
// through a function, so exceptions, longjmp, fork and an exit from within cannot make a count
// wrong. Functions keep their addresses.
#pragma once

#include "rewrite/rewrite.h"

struct hw_counts_file {
    const char *path;
    bool appends_pid;         // the name is PATH.PID.fdata
    uint64_t interval;        // above 0: the counts are also written after each so many seconds
    bool keeps_last_interval; // those then replace the earlier ones
};

// Why a function that has counters may also run in its original, and so lose counts.
#define HW_LEAKS(X)                                                                                \
    X(NONE, "")                                                                                    \
    X(NO_PATCH, "have no room at their start for a jump to their counters")                        \
    X(ANCHORED, "have an instruction that cannot be moved")                                        \
    X(JUMP, "have an indirect jump whose targets are not all known")

enum hw_leak {
#define X(name, reason) HW_LEAK_##name,
    HW_LEAKS(X)
#undef X
        HW_LEAK_COUNT
};

// Continues "N functions".
const char *hw_leak_reason(enum hw_leak leak);

// The weight of a function is its size. PLT entries are in no group. A zeroed one is empty.
struct hw_exactness {
    struct hw_func_group by_skip[HW_SKIP_COUNT]; // those with counters are under HW_SKIP_NONE
    struct hw_func_group by_leak[HW_LEAK_COUNT]; // the same ones again
    uint64_t weight;
    uint32_t counters, indirect_sites;
};

// Builds the new file, verifies it, and writes it to `output`, for the caller to commit.
hw_error *hw_add_counters(struct hw_cfgs *cfgs, const struct hw_counts_file *file,
                          const struct hw_env *env, struct hw_output *output,
                          struct hw_exactness *exactness);
