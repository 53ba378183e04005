// Where BOLT has no CFG, its formats hold taken branches alone. What enters a block and does not
// branch away must have run on into the next.
#include "counts/infer/infer.h"

// How often the block ends in a taken conditional branch.
static uint64_t branching_away(const struct hw_func_counts *counts, const struct hw_block *block)
{
    uint64_t sum = block->exit == HW_EXIT_BRANCH ? counts->edges[block->first_edge].count : 0;
    if (block->exit == HW_EXIT_BRANCH_TAIL_CALL)
        for (size_t i =
                 hw_lower_bound(counts->calls, counts->call_count, offset, block->last_offset);
             i < counts->call_count && counts->calls[i].offset == block->last_offset; i++)
            hw_add(&sum, counts->calls[i].count);
    return sum;
}

static hw_error *restore_in_func(struct hw_func_counts *counts)
{
    const struct hw_cfg *cfg = counts->cfg;
    HW_SCOPED(hw_vec_free) hw_u64_vec inflow = {0};
    HW_TRY(hw_vec_resize(&inflow, cfg->block_count));
    for (uint32_t edge = 0; edge < cfg->edge_count; edge++)
        hw_add(&inflow.at[cfg->edges[edge]], counts->edges[edge].count);
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        uint32_t edge = hw_fall_through_edge(&cfg->blocks[i]);
        if (edge == HW_NONE || counts->edges[edge].count)
            continue;
        hw_add(&inflow.at[i], counts->blocks[i].entered);
        hw_add(&inflow.at[i], counts->blocks[i].caught);
        uint64_t away = branching_away(counts, &cfg->blocks[i]);
        counts->edges[edge].count = inflow.at[i] - HW_MIN(away, inflow.at[i]);
        hw_add(&inflow.at[cfg->edges[edge]], counts->edges[edge].count);
    }
    hw_counts_derive(counts);
    return NULL;
}

hw_error *hw_restore_fall_throughs(struct hw_counts *counts)
{
    HW_EACH (func, &counts->funcs)
        if (!hw_cfg_known_to_bolt(func->cfg))
            HW_TRY(restore_in_func(func));
    return NULL;
}
