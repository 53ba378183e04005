// BOLT's "dyno-stats": how many branches, calls and instructions of each kind a profile says were
// executed, in the code as it is or as a new order of its blocks would make it.
#pragma once

#include "counts/counts.h"

// In the order in which BOLT prints them, with its labels.
#define HW_DYNO_STATS(X)                                                                           \
    X(FORWARD, "executed forward branches")                                                        \
    X(FORWARD_TAKEN, "taken forward branches")                                                     \
    X(BACKWARD, "executed backward branches")                                                      \
    X(BACKWARD_TAKEN, "taken backward branches")                                                   \
    X(JUMPS, "executed unconditional branches")                                                    \
    X(CALLS, "all function calls")                                                                 \
    X(INDIRECT_CALLS, "indirect calls")                                                            \
    X(PLT_CALLS, "PLT calls")                                                                      \
    X(INSTRUCTIONS, "executed instructions")                                                       \
    X(LOADS, "executed load instructions")                                                         \
    X(STORES, "executed store instructions")                                                       \
    X(TABLE_JUMPS, "taken jump table branches")                                                    \
    X(UNKNOWN_JUMPS, "taken unknown indirect branches")                                            \
    X(BRANCHES, "total branches")                                                                  \
    X(TAKEN, "taken branches")                                                                     \
    X(CONDITIONAL_NOT_TAKEN, "non-taken conditional branches")                                     \
    X(CONDITIONAL_TAKEN, "taken conditional branches")                                             \
    X(CONDITIONAL, "all conditional branches")

enum hw_dyno_stat {
#define X(name, label) HW_DYNO_##name,
    HW_DYNO_STATS(X)
#undef X
        HW_DYNO_COUNT
};

// A zeroed one has counted nothing.
struct hw_dyno {
    uint64_t of[HW_DYNO_COUNT];
};

// A new place for each block of one function.
struct hw_dyno_order {
    const uint32_t *blocks; // a block that is left out counts for nothing
    uint32_t count;
    uint32_t cold_start; // the index in `blocks` at which the cold part starts; `count` if none
};

// Adds one function, which has blocks, to `before` as it stands. `after` may be NULL, and gets the
// same unless there is an `order`. Then its branches are what the order needs: a jump to the next
// block goes, a jump is added where a fall-through is broken, and a branch is inverted if its
// target comes next. Nothing falls through into the cold part, which lies after the hot one.
hw_error *hw_dyno_add(struct hw_dyno *before, struct hw_dyno *after, const struct hw_binary *binary,
                      const struct hw_func_counts *counts, const struct hw_dyno_order *order);

// Adds one sum to another, such as a worker thread's.
void hw_dyno_merge(struct hw_dyno *sum, const struct hw_dyno *part);

const char *hw_dyno_label(enum hw_dyno_stat stat);

// Appends a line for each figure. With `after`, which may be NULL, it shows both and the change.
void hw_dyno_write(const struct hw_dyno *before, const struct hw_dyno *after, struct hw_buf *text);
