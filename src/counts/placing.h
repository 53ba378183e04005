// The rules by which a count finds its place in a CFG, whichever layer of a profile it comes from.
// Nothing outside this folder includes this.
#pragma once

#include "counts/counts.h"

struct hw_placed_call {
    uint32_t func;
    struct hw_call_count call;
};
typedef HW_VEC(struct hw_placed_call) hw_placed_call_vec;

// Adds to the edge between two blocks. Returns false if the CFG has no such way.
bool hw_place_edge(struct hw_func_counts *counts, uint32_t from, uint32_t to,
                   struct hw_edge_count count);

// Whether the instruction at `offset` can lead to where no edge does.
bool hw_can_leave_at(const struct hw_cfg *cfg, uint64_t offset);

// Hands each function its calls, and derives the blocks' counts.
hw_error *hw_finish_placing(struct hw_counts *counts, hw_placed_call_vec *calls,
                            const struct hw_env *env);
