// How much an old block looks like a new one, each taken by itself.
#pragma once

#include "base/simd.h"
#include "remap/graph/graph.h"

// What is known about callees, by their numbers in old and in new graphs.
struct hw_callee_map {
    const uint32_t *new_of; // the function that each old one became, or HW_NONE
    const uint32_t *old_families, *new_families; // equal for overloads and template instances
};

// The best reason there is to believe that two blocks are the same.
#define HW_BLOCK_MATCHES(X)                                                                        \
    X(UNCHANGED, "unchanged function")                                                             \
    X(HASH, "exact hash")                                                                          \
    X(PROBES, "pseudo probes")                                                                     \
    X(CALLS, "calls")                                                                              \
    X(MNEMONICS, "loose hash")                                                                     \
    X(POSITION, "place in the CFG")                                                                \
    X(NONE, "no match")

enum hw_block_match {
#define X(name, text) HW_BLOCK_BY_##name,
    HW_BLOCK_MATCHES(X)
#undef X
        HW_BLOCK_MATCH_COUNT
};

// What is compared for every pair of blocks, in arrays padded for lanes.
struct hw_block_features {
    int32_t *instructions, *endings;
    float *log_lengths; // in instructions, or else in bytes
};

struct hw_scorer {
    const struct hw_graph *old, *new;
    const struct hw_callee_map *callee_map;
    uint32_t *expected; // for each old block, the new one near which the layout would put it

    struct hw_posting *postings; // the callees and probes of the new blocks, by key
    size_t posting_count;
    struct hw_block_features features; // of the new blocks
    float *distance_costs; // by the distance from the expected position, which may be negative
};

hw_error *hw_scorer_init(struct hw_scorer *scorer, const struct hw_graph *old,
                         const struct hw_graph *new, const struct hw_callee_map *callee_map,
                         struct hw_arena *arena);

// Scores an old block against `count` new ones from `first` on. A score is roughly the logarithm
// of the odds that the two are the same. `scores` is padded for lanes.
void hw_score_row(const struct hw_scorer *scorer, uint32_t old, uint32_t first, uint32_t count,
                  float *scores);

enum hw_block_match hw_match_reason(const struct hw_scorer *scorer, uint32_t old, uint32_t new);
