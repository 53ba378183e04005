// Finds the paths through a new graph that the execution of an old one would take.
#pragma once

#include "remap/blocks/scores.h"

// One thing that the old execution does in the new graph, `amount` times.
struct hw_path_step {
    enum hw_path_step_kind {
        HW_STEP_ENTER, // comes into `new` from outside
        HW_STEP_MATCH, // runs `old` as `new`
        HW_STEP_DROP,  // runs `old`, which has no counterpart, before `new`
        HW_STEP_PASS,  // runs `new`, which has no counterpart, before `old`
        HW_STEP_EDGE,  // follows `edge` out of `new`
        HW_STEP_LEAVE, // goes no further than `new`
    } kind;
    uint32_t old, new;
    uint32_t edge; // among those of `new`
    float mispredict_rate;
    double amount;
};
typedef HW_VEC(struct hw_path_step) hw_path_step_vec;

// Replaces the contents of `steps`. Each old block is compared with the `reach` new ones nearest to
// its expected position. Both graphs have blocks.
hw_error *hw_align(const struct hw_scorer *scorer, uint32_t reach, struct hw_arena *scratch,
                   hw_path_step_vec *steps);
