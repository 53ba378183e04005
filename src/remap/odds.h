// How likely each edge is, judged from the code alone.
#pragma once

#include "cfg/cfg.h"

// The odds of what should never happen, such as the way to a failed assertion.
#define HW_ODDS_REMOTE 1e-4f

// The function that a call site leads to, or HW_NONE.
static inline uint32_t hw_site_callee(const struct hw_binary *binary, const struct hw_site *site)
{
    return site->target ? hw_func_at(binary, site->target) : HW_NONE;
}

// Gives each edge its probability. What a block's edges leave of 1 is that of leaving there.
hw_error *hw_guess_odds(const struct hw_binary *binary, const struct hw_cfg *cfg,
                        struct hw_arena *arena, float **odds);

// How often each block runs, by `odds`, for one entry at the start.
hw_error *hw_expect_runs(const struct hw_cfg *cfg, const float *odds, struct hw_arena *arena,
                         double **runs);
