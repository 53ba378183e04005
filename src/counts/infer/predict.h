// Static branch prediction: how likely each edge is, judged from the code alone.
#pragma once

#include "program/cfg/cfg.h"

// The probability of what should never happen, such as the way to a failed assertion.
#define HW_PROB_REMOTE 1e-4f

// Gives each edge its probability. What a block's edges leave of 1 is that of leaving there.
hw_error *hw_predict_edges(const struct hw_binary *binary, const struct hw_cfg *cfg,
                           struct hw_arena *arena, float **probs);

// How often each block runs, by `probs`, for one entry at the start.
hw_error *hw_predict_runs(const struct hw_cfg *cfg, const float *probs, struct hw_arena *arena,
                          double **runs);
