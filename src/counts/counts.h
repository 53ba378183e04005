// A profile laid over a binary's CFGs. This is the form in which counts are analysed, and the way
// between the two layers of a profile:
//
//     records --from_records--> counts --to_outlines--> YAML functions
//     records <--to_records---- counts <--from_outlines-- YAML functions
#pragma once

#include "bolt/profile.h"
#include "program/bat.h"
#include "program/cfg/hash.h"

struct hw_edge_count {
    uint64_t count, mispredicts;
};

// A transfer for which the CFG has no edge: a call, a tail call, or an indirect jump. One that
// stays in its function, such as a computed goto, has that as its callee and an offset above 0.
struct hw_call_count {
    uint32_t offset;        // of the site
    uint32_t callee;        // a function of the binary, or HW_NONE
    uint32_t callee_offset; // 0, or where else it was entered
    uint64_t count, mispredicts;
};

struct hw_block_count {
    uint64_t entered;  // from outside the function, at an entry point
    uint64_t caught;   // from the unwinder, at a landing pad
    uint64_t samples;  // plain samples in it
    uint64_t executed; // derived: see hw_counts_derive()
};

struct hw_func_counts {
    uint32_t func;
    const struct hw_cfg *cfg;      // never NULL, but it may have no blocks
    struct hw_block_count *blocks; // for each block of the CFG
    struct hw_edge_count *edges;   // for each edge
    struct hw_call_count *calls;   // by offset; they live in the arena
    uint32_t call_count;
    uint64_t entered;              // at offset 0, from anywhere
    uint64_t entered_from_outside; // YAML's `extern`, which only llvm-bolt counts
    uint64_t weight;               // the branches that start in it, or its samples
    uint64_t misfit;               // the part of `weight` for which the CFG has no place
};

struct hw_counts {
    struct hw_cfgs *cfgs;
    enum hw_profile_kind kind;
    HW_VEC(struct hw_func_counts) funcs; // in address order
    uint64_t lost_weight;                // in functions that the binary does not have
    uint32_t *index_of;      // in `funcs`, by function of the binary; for hw_counts_of()
    struct hw_hashes hashes; // whichever are at hand already, to save computing them again
    struct hw_arena arena;
};

// Zero counts for a function whose CFG has been built.
hw_error *hw_func_counts_init(struct hw_func_counts *counts, const struct hw_cfg *cfg,
                              struct hw_arena *arena);

// Each of these three fills zeroed `counts`, and builds the CFGs that it needs.

// Zero counts for each of `funcs`, which may repeat.
hw_error *hw_counts_init(struct hw_counts *counts, struct hw_cfgs *cfgs, const uint32_t *funcs,
                         size_t func_count, const struct hw_env *env);

hw_error *hw_counts_from_records(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                 const struct hw_profile *profile, const struct hw_env *env);

// All the weight of a function whose hash differs is misfit.
hw_error *hw_counts_from_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                              const struct hw_profile *profile, const struct hw_env *env);

// The same, for a caller that knows the function (or HW_NONE) behind each of the profile's names.
// It adds to `hashes` those that are missing.
hw_error *hw_counts_from_paired_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                     const struct hw_profile *profile, const uint32_t *funcs,
                                     struct hw_hashes *hashes, const struct hw_env *env);

// Adds settled records for the counts. Functions whose CFG BOLT lacks get only their taken
// branches.
hw_error *hw_counts_to_records(const struct hw_counts *counts, struct hw_profile *profile);

struct hw_yaml_options {
    bool dfs_order, with_probes;
    const struct hw_bat *bat; // of a rewritten binary: the functions that it lists are left out
};

// Replaces the YAML functions of `profile`, and the YAML header.
hw_error *hw_counts_to_yaml(const struct hw_counts *counts, const struct hw_yaml_options *options,
                            const struct hw_env *env, struct hw_profile *profile);

// Sets each block's `executed` as BOLT does: what flows in, or if that is more, its largest edge
// out or direct call. The functions above that fill counts from a profile have done this.
void hw_counts_derive(struct hw_func_counts *counts);

// Adds `part`, and leaves it zeroed. `sum` is zeroed, or has counts of the same kind and CFGs.
hw_error *hw_counts_add(struct hw_counts *sum, struct hw_counts *part, const struct hw_env *env);

// The counts of a function of the binary, or NULL.
struct hw_func_counts *hw_counts_of(const struct hw_counts *counts, uint32_t func);

// The weight that does not fit the binary, lost or misfit, and all the weight.
struct hw_staleness {
    uint64_t stale, total;
};
struct hw_staleness hw_counts_staleness(const struct hw_counts *counts);

void hw_counts_free(struct hw_counts *counts);
