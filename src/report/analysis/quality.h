// BOLT's profile quality metrics: how far the counts of the most often called functions are from
// describing a possible execution. Each is a fraction, and 0 for a perfect profile.
#pragma once

#include "counts/counts.h"

#define HW_QUALITY_METRICS(X)                                                                      \
    X(DISCONTINUITY, "cfg_discontinuity", "CFG discontinuity")                                     \
    X(CALL_GAP, "call_graph_gap", "call graph flow conservation gap")                              \
    X(WEIGHTED_GAP, "cfg_gap_weighted", "CFG flow conservation gap, weighted")                     \
    X(WORST_GAP, "cfg_gap_worst", "CFG flow conservation gap, worst")                              \
    X(CATCHES_OF_BLOCKS, "exceptions_of_blocks", "exception handling, of all block counts")        \
    X(CATCHES_OF_CALLS, "exceptions_of_calls", "exception handling, of calls that may throw")

enum hw_quality_metric {
#define X(name, key, label) HW_QUALITY_##name,
    HW_QUALITY_METRICS(X)
#undef X
        HW_QUALITY_COUNT
};

enum { HW_QUALITY_FUNCS = 1000, HW_QUALITY_PERCENTILE = 95 };

struct hw_quality {
    uint32_t func_count;         // how many functions were measured
    double of[HW_QUALITY_COUNT]; // each metric at that percentile of them
};

// `counts` are those of a branch profile.
hw_error *hw_quality_measure(const struct hw_counts *counts, struct hw_quality *quality);

const char *hw_quality_key(enum hw_quality_metric metric);
const char *hw_quality_label(enum hw_quality_metric metric);
