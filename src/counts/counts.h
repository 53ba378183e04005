// A profile laid over the true CFGs of a binary: the one form in which counts are analysed,
// whichever input they come from. If the profile is exact, what enters a block also leaves it.
#pragma once

#include "counts/offsets.h"
#include "program/cfg/cfg.h"

struct hw_edge_count {
    uint64_t count, mispredicts;
};

// A transfer for which the CFG has no edge: a call, a tail call, or an indirect jump. One that
// stays in its function, by a table that was not found, has that as its callee.
struct hw_call_count {
    uint32_t offset;        // of the site
    uint32_t callee;        // a function of the binary, or HW_NONE
    uint32_t callee_offset; // 0, or where else it was entered
    uint64_t count, mispredicts;
};
typedef HW_VEC(struct hw_call_count) hw_call_vec;

struct hw_block_count {
    uint64_t entered;           // by a call, or by a branch from another function
    uint64_t caught;            // from the unwinder, at a landing pad
    uint64_t samples;           // plain samples in it
    uint64_t executed;          // derived: see hw_counts_derive()
    uint64_t recursive_returns; // of its fall-throughs, those by a return from the function itself
};

struct hw_func_counts {
    uint32_t func;
    const struct hw_cfg *cfg;      // never NULL, but it may have no blocks
    struct hw_block_count *blocks; // for each block of the CFG
    struct hw_edge_count *edges;   // for each edge
    struct hw_call_count *calls;   // by offset; they live in the arena
    uint32_t call_count;
    uint64_t entered;              // at offset 0, other than by an edge
    uint64_t entered_from_outside; // the part of that which comes from outside the binary
    uint64_t weight;               // the branches that start in it, or its samples
    uint64_t misfit;               // the part of `weight` for which the CFG has no place
};

struct hw_counts {
    struct hw_cfgs *cfgs;
    enum hw_profile_kind kind;
    HW_VEC(struct hw_func_counts) funcs; // in address order
    uint64_t lost_weight;                // in functions that the binary does not have
    uint32_t *index_of; // in `funcs`, by function of the binary; for hw_counts_of()
    struct hw_arena arena;
};

// Zero counts for a function whose CFG has been built.
hw_error *hw_func_counts_init(struct hw_func_counts *counts, const struct hw_cfg *cfg,
                              struct hw_arena *arena);

// Sorts `calls`, adds up the repeats, and gives the function a copy.
hw_error *hw_set_calls(struct hw_func_counts *counts, hw_call_vec *calls, struct hw_arena *arena);

// Each of these two fills zeroed `counts`, and builds the CFGs that it needs.

// Zero counts for each of `funcs`, which may repeat.
hw_error *hw_counts_init(struct hw_counts *counts, struct hw_cfgs *cfgs, const uint32_t *funcs,
                         size_t func_count, const struct hw_env *env);

hw_error *hw_counts_from_offsets(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                 const struct hw_offset_counts *offsets, const struct hw_env *env);

// The way back, into zeroed `offsets`.
hw_error *hw_counts_to_offsets(const struct hw_counts *counts, struct hw_offset_counts *offsets);

// Appends the edges and calls of one function that have counts.
hw_error *hw_list_branches(const struct hw_func_counts *counts, hw_branch_vec *branches);

// Sets each block's `executed`: the most of what flows in, what flows out, and what one of its
// sites calls. The functions that fill counts from a profile have done this.
void hw_counts_derive(struct hw_func_counts *counts);

// Adds `part`, and leaves it zeroed. `sum` is zeroed, or has counts of the same kind and CFGs.
hw_error *hw_counts_add(struct hw_counts *sum, struct hw_counts *part, const struct hw_env *env);

// The counts of a function of the binary, or NULL.
struct hw_func_counts *hw_counts_of(const struct hw_counts *counts, uint32_t func);

// Whether a function's counts are all on its blocks.
static inline bool hw_counts_fit(const struct hw_func_counts *counts)
{
    return counts->cfg->block_count > 0 && counts->misfit == 0;
}

// The weight that does not fit the binary, lost or misfit, and all the weight.
struct hw_staleness {
    uint64_t stale, total;
};
struct hw_staleness hw_counts_staleness(const struct hw_counts *counts);

void hw_counts_free(struct hw_counts *counts);
