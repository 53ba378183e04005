// What the stages of remapping share. remap.c runs them, and nothing outside this folder sees this.
//
//     load.c   the old profile's functions, each as a graph
//     funcs/   the new function that each old one became
//     counts/  the counts of those: as they were if nothing changed, else estimated and solved for
//     stats.c  how much was matched, and by what
//
// They stand on graph/, the one form of an old and a new function, and on blocks/, which aligns two
// graphs.
#pragma once

#include "remap/counts/estimates.h"
#include "remap/funcs/name_similarity.h"
#include "remap/remap.h"

// An item of the old profile's names. One that is only ever called has no blocks.
struct hw_old_func {
    struct hw_graph graph;
    struct hw_name_sketch sketch;
    uint64_t hash, guid; // 0 if unknown
    uint32_t number;     // its `fid`, or 0
    double weight;       // hw_graph_weight()
    enum hw_func_match match;
    bool is_unchanged;
    double inlined;       // how many of its calls are no longer made
    double found_inlined; // the runs of its blocks that were matched in its callers

    // What became of its blocks.
    uint32_t block_counts[HW_BLOCK_MATCH_COUNT];
    double block_weights[HW_BLOCK_MATCH_COUNT];
};

struct hw_remap_worker {
    struct hw_arena scratch; // for one task
    struct hw_arena kept;    // until remapping ends
    struct hw_arena counts;  // for the result
    struct hw_buf text;
    hw_estimate_vec estimates; // for one task
} HW_OWN_CACHE_LINES;

struct hw_remapping {
    const struct hw_env *env;
    struct hw_remap_worker *workers;
    unsigned worker_count;
    struct hw_arena arena;

    struct hw_profile *profile; // the old one
    struct hw_old_func *olds;
    uint32_t old_count;
    double weight; // of all old functions

    const struct hw_binary *binary; // the new one
    struct hw_code_view code;
    struct hw_name_sketch *sketches; // for each of its functions

    uint32_t *new_of; // for each old function the new one, or HW_NONE
    uint32_t *old_of; // the other way round
    struct hw_callee_map callee_map;

    hw_estimate_batch_vec batches; // those not yet solved
    struct hw_counts counts;       // the result; out of order until the end
};

// The stages.
hw_error *hw_load_old_funcs(struct hw_remapping *remapping, const struct hw_stale_profile *old);
hw_error *hw_match_funcs(struct hw_remapping *remapping);
hw_error *hw_keep_unchanged(struct hw_remapping *remapping);
hw_error *hw_transfer_changed(struct hw_remapping *remapping);
hw_error *hw_solve_estimates(struct hw_remapping *remapping);
hw_error *hw_estimate_new_callees(struct hw_remapping *remapping, uint64_t *count);
void hw_summarize_remapping(const struct hw_remapping *remapping, struct hw_remap_stats *stats);

// What one stage borrows from another.

// An old function's counts, times `scale`, on their way to a new function.
struct hw_func_transfer {
    uint32_t old, new;
    double scale;
};

// Adds the estimates of each. `follows_inlining` lets counts follow code into other functions.
hw_error *hw_transfer_funcs(struct hw_remapping *remapping,
                            const struct hw_func_transfer *transfers, size_t count,
                            bool follows_inlining);

// Queues estimates for solving, except on functions that have counts. They are not copied.
hw_error *hw_add_estimates(struct hw_remapping *remapping, const struct hw_estimate *estimates,
                           size_t count, double scale);

// Makes hw_counts_of() work after the functions of the result have changed.
void hw_index_counts(struct hw_counts *counts);

// From 0 to 1: how much of an old function's executed code a new one has. It has been hashed.
float hw_code_similarity(const struct hw_remapping *remapping, uint32_t old, uint32_t new);

static inline uint32_t hw_new_func_of(const struct hw_remapping *remapping, uint32_t old)
{
    return old == HW_NONE ? HW_NONE : remapping->new_of[old];
}

// The worker's scratch arena, emptied.
static inline struct hw_arena *hw_fresh_scratch(struct hw_remapping *remapping, unsigned worker)
{
    hw_arena_reset(&remapping->workers[worker].scratch);
    return &remapping->workers[worker].scratch;
}
