// The depth-first order in which BOLT numbers blocks under --profile-use-dfs.
#include "program/cfg/cfg.h"

static hw_error *push_neighbours(const struct hw_cfg *cfg, uint32_t id, hw_u32_vec *stack)
{
    for (size_t i = hw_lower_bound(cfg->throws, cfg->throw_count, block, id);
         i < cfg->throw_count && cfg->throws[i].block == id; i++)
        HW_TRY(hw_vec_push(stack, cfg->throws[i].pad));
    const struct hw_block *block = &cfg->blocks[id];
    bool swaps = block->dfs_swaps && block->edge_count == 2;
    for (uint32_t i = 0; i < block->edge_count; i++)
        HW_TRY(hw_vec_push(stack, cfg->edges[block->first_edge + (i ^ swaps)]));
    return NULL;
}

hw_error *hw_cfg_dfs_order(const struct hw_cfg *cfg, uint32_t *order, uint32_t *count)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec stack = {0};
    HW_AUTO(free) uint64_t *seen = HW_NEED(calloc(hw_bit_words(cfg->block_count), sizeof *seen));
    for (uint32_t id = cfg->block_count; id-- > 0;)
        if (cfg->blocks[id].is_entry)
            HW_TRY(hw_vec_push(&stack, id));
    for (*count = 0; stack.count;) {
        uint32_t id = stack.at[--stack.count];
        if (hw_bit(seen, id))
            continue;
        hw_bit_set(seen, id);
        order[(*count)++] = id;
        HW_TRY(push_neighbours(cfg, id, &stack));
    }
    return NULL;
}
