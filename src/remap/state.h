// What the stages of remapping share. In their order:
//
//     past.c      the old profile as shapes
//     pair.c      the new function that each old one became
//     keep.c      the counts of functions that have not changed
//     transfer.c  the others, aligned block by block, leave deposits on the new code
//     settle.c    deposits become counts that conserve flow
//     adopt.c     counts for functions that now are called but have none
#pragma once

#include "remap/remap.h"
#include "remap/sketch.h"

// An item of the old profile's names. One that is only ever called has no blocks.
struct hw_old_func {
    struct hw_shape shape;
    struct hw_name_sketch sketch;
    uint64_t hash, guid; // 0 if unknown
    uint32_t number;     // its `fid`, or 0
    double weight;       // hw_shape_weight()
    enum hw_func_match match;
    bool is_kept;         // it has not changed
    double inlined;       // how many of its calls are no longer made
    double found_inlined; // the runs of its blocks that were matched in its callers

    // What became of its blocks.
    uint32_t block_counts[HW_BLOCK_MATCH_COUNT];
    double block_weights[HW_BLOCK_MATCH_COUNT];
};

// Runs that alignment has put on the new code.
struct hw_deposit {
    uint32_t func;
    enum hw_deposit_kind {
        HW_DEPOSIT_ENTER,
        HW_DEPOSIT_RUN,
        HW_DEPOSIT_LEAVE,
        HW_DEPOSIT_EDGE, // `item` is which edge of the block
        HW_DEPOSIT_CALL, // an indirect one; `item` is its offset in the block
    } kind;
    uint32_t block, item, callee;
    union {
        float confidence;      // of a run
        float mispredict_rate; // of an edge or call
    };
    double amount;
};
typedef HW_VEC(struct hw_deposit) hw_deposit_vec;

// Consecutive deposits on one function, which count `scale` times. There are millions of deposits,
// so they stay where they were made, and only their batches are sorted.
struct hw_deposit_batch {
    uint32_t func, count;
    const struct hw_deposit *deposits;
    double scale;
};
typedef HW_VEC(struct hw_deposit_batch) hw_deposit_batch_vec;

struct hw_remap_worker {
    struct hw_arena scratch; // for one task
    struct hw_arena kept;    // until remapping ends
    struct hw_arena counts;  // for the result
    struct hw_buf text;
    hw_deposit_vec deposits; // for one task
} HW_OWN_CACHE_LINES;

struct hw_remapping {
    const struct hw_env *env;
    struct hw_remap_worker *workers;
    unsigned worker_count;
    struct hw_arena arena;

    struct hw_profile *profile; // the old one
    struct hw_old_func *olds;
    uint32_t old_count;
    double weight;        // of all old functions
    float *feature_rates; // see similarity.c

    const struct hw_binary *binary; // the new one
    struct hw_code_view code;
    struct hw_name_sketch *sketches; // for each of its functions

    uint32_t *heirs;     // for each old function the new one, or HW_NONE
    uint32_t *ancestors; // the other way round
    struct hw_kinship kinship;

    hw_deposit_batch_vec batches; // those not yet settled
    struct hw_counts counts;      // the result; out of order until the end
};

// `old` may be NULL. `own` is the profile to read if it is.
hw_error *hw_past_read(struct hw_remapping *remapping, struct hw_job *old, struct hw_profile *own);
hw_error *hw_pair_funcs(struct hw_remapping *remapping);
hw_error *hw_keep_unchanged(struct hw_remapping *remapping);
hw_error *hw_transfer_changed(struct hw_remapping *remapping);
hw_error *hw_settle_deposits(struct hw_remapping *remapping);
hw_error *hw_adopt_orphans(struct hw_remapping *remapping, uint64_t *count);

// An old function's counts, times `scale`, on their way to a new function.
struct hw_func_transfer {
    uint32_t old, new;
    double scale;
};

// Adds the deposits of each. `may_graft` lets counts follow code into other functions.
hw_error *hw_transfer_funcs(struct hw_remapping *remapping,
                            const struct hw_func_transfer *transfers, size_t count, bool may_graft);

// Queues deposits for settling, except on functions that have counts. They are not copied.
hw_error *hw_add_deposits(struct hw_remapping *remapping, const struct hw_deposit *deposits,
                          size_t count, double scale);

// Makes hw_counts_of() work after the functions of the result have changed.
void hw_index_counts(struct hw_counts *counts);

// Prepares for hw_code_similarity().
hw_error *hw_count_features(struct hw_remapping *remapping);

// From 0 to 1: how much of an old function's executed code a new one has. It has been hashed.
float hw_code_similarity(const struct hw_remapping *remapping, uint32_t old, uint32_t new);

static inline uint32_t hw_heir_of(const struct hw_remapping *remapping, uint32_t old)
{
    return old == HW_NONE ? HW_NONE : remapping->heirs[old];
}

// The worker's scratch arena, emptied.
static inline struct hw_arena *hw_fresh_scratch(struct hw_remapping *remapping, unsigned worker)
{
    hw_arena_reset(&remapping->workers[worker].scratch);
    return &remapping->workers[worker].scratch;
}
