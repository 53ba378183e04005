// The places where control leaves a block, and what a profile has recorded there.
#pragma once

#include "counts/counts.h"

// Whether `site` is the last instruction of a block that ends in the way `exit` says.
static inline bool hw_site_ends(const struct hw_cfg *cfg, const struct hw_site *site,
                                enum hw_exit exit)
{
    const struct hw_block *block = &cfg->blocks[site->block];
    return block->exit == exit && block->last_offset == site->offset;
}

// Of the many edges of a computed goto, only those that were taken are worth showing.
static inline bool hw_is_shown_edge(const struct hw_func_counts *counts,
                                    const struct hw_block *block, uint32_t edge)
{
    return counts->edges[edge].count || !hw_is_goto(counts->cfg, block);
}

// What the profile has recorded for the site at `offset`: each callee, and their sum.
struct hw_recorded_calls {
    const struct hw_call_count *callees;
    uint32_t callee_count;
    uint64_t count, mispredicts;
};
struct hw_recorded_calls hw_recorded_calls(const struct hw_func_counts *counts, uint32_t offset);
