// Call sites, and their counts once those of the blocks and edges are known.
#pragma once

#include "counts/counts.h"

// The function that a call site leads to, or HW_NONE.
static inline uint32_t hw_site_callee(const struct hw_binary *binary, const struct hw_site *site)
{
    return site->target ? hw_func_at(binary, site->target) : HW_NONE;
}

// Whether the site is a conditional tail call, which its block may run without taking.
static inline bool hw_site_is_conditional(const struct hw_cfg *cfg, const struct hw_site *site)
{
    const struct hw_block *block = &cfg->blocks[site->block];
    return block->exit == HW_EXIT_BRANCH_TAIL_CALL && site->offset == block->last_offset;
}

// Sets `calls` and `weight`: every direct site calls as often as control comes to it. `indirect`
// are the calls of the other sites, by offset.
hw_error *hw_count_calls(struct hw_func_counts *counts, const struct hw_binary *binary,
                         const struct hw_call_count *indirect, size_t indirect_count,
                         struct hw_arena *arena);
