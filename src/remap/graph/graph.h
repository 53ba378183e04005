// A function as matching sees it: a graph of blocks with whatever is known about each.
//
// The old and the new version of a function take this one form. An old one may come from YAML,
// which lists only the blocks that ran, or from fdata, which has no hashes either.
#pragma once

#include "bolt/counts.h"

struct hw_graph_edge {
    uint32_t target; // HW_NONE if that block is not listed
    float prob;      // measured in an old graph, predicted in a new one
    float mispredict_rate;
    enum hw_crossing { HW_WITHIN, HW_INTO_CALLEE, HW_OUT_OF_CALLEE } crossing;
};

struct hw_graph_call {
    uint32_t offset; // from the start of the block
    uint32_t callee; // old: an index among the profile's names; new: a function; or HW_NONE
    float prob;      // calls for each run of the block
    float mispredict_rate;
};

struct hw_graph_block {
    uint32_t func, id;         // where it comes from; `func` is numbered as a callee is
    uint32_t position;         // in the layout, counting the blocks that are not listed
    uint32_t size, insn_count; // 0 if unknown
    uint32_t edge_count, call_count, probe_count;
    struct hw_graph_edge *edges;
    struct hw_graph_call *calls; // by offset; an old site has one for each target
    uint32_t *probes;            // keys that outlive a build
    uint64_t hash;               // 0 if unknown

    double runs;     // of an old block; in a profile of plain samples, its samples
    double entered;  // the part of that which comes from no other block
    bool is_entry;   // an entry point or a landing pad
    bool is_spliced; // at the border of an inlined callee, where code merges and moves
};

struct hw_graph {
    struct hw_graph_block *blocks; // by position
    uint32_t block_count;
    uint32_t position_count;
    uint32_t size;     // in bytes; an estimate for an old graph
    bool lacks_hashes; // from fdata: even edges are missing unless they were taken
    bool has_samples;  // plain samples, which say nothing about edges
};

// The parts of a binary that graphs are made from.
struct hw_code_view {
    struct hw_cfgs *cfgs;
    struct hw_hashes hashes;
    struct hw_probes *probes; // NULL if there are none, or none to compare them with
};

// Builds CFGs and hashes for `funcs`, which may repeat.
hw_error *hw_code_view_add(struct hw_code_view *view, const hw_u32_vec *funcs,
                           const struct hw_env *env);
void hw_code_view_free(struct hw_code_view *view);

// Each of these fills `graph` with memory from `arena`.

hw_error *hw_graph_from_code(const struct hw_code_view *view, uint32_t func, struct hw_arena *arena,
                             struct hw_graph *graph);

// Replaces the predictions in a graph from code with the function's counts. `name_of` gives the
// number that each function of the binary has as a callee.
hw_error *hw_graph_add_counts(struct hw_graph *graph, const struct hw_func_counts *counts,
                              const uint32_t *name_of, struct hw_arena *arena);

hw_error *hw_graph_from_yaml(const struct hw_profile *profile, const struct hw_yaml_func *yaml_func,
                             struct hw_arena *arena, struct hw_graph *graph);

// `records` are all that start in one function, by offset. `entries` are those that lead into it
// from elsewhere.
hw_error *hw_graph_from_fdata(uint32_t func, const struct hw_branch_record *records,
                              size_t record_count, const struct hw_sample_record *entries,
                              size_t entry_count, struct hw_arena *arena, struct hw_graph *graph);

// Finishes an old graph whose `prob` fields are still counts, and whose `runs` are samples if
// anything.
hw_error *hw_graph_normalize(struct hw_graph *graph, struct hw_arena *arena);

static inline bool hw_block_calls(const struct hw_graph_block *block, uint32_t callee)
{
    HW_EACH_OF (call, block->calls, block->call_count)
        if (call->callee == callee)
            return true;
    return false;
}

// Whether a block's `nth` call has its site to itself.
static inline bool hw_is_only_target(const struct hw_graph_block *block, uint32_t nth)
{
    const struct hw_graph_call *call = &block->calls[nth];
    return (nth == 0 || call[-1].offset != call->offset) &&
           (nth + 1 == block->call_count || call[1].offset != call->offset);
}

// The sum of all runs.
double hw_graph_weight(const struct hw_graph *graph);

// A call, and the callee that is to take its place.
struct hw_inline_site {
    uint32_t block, call;
    const struct hw_graph *inlined;
};

// Makes the graph that inlining would give. `sites` are in the order of their calls.
hw_error *hw_graph_inline(const struct hw_graph *caller, const struct hw_inline_site *sites,
                          size_t count, struct hw_arena *arena, struct hw_graph *graph);
