// The two orders in which BOLT numbers blocks.
#include "bolt/cpu.h"
#include "bolt/view.h"

static hw_error *push_neighbours(const struct hw_binary *binary, const struct hw_cfg *cfg,
                                 uint32_t id, hw_u32_vec *stack)
{
    for (size_t i = hw_lower_bound(cfg->throws, cfg->throw_count, block, id);
         i < cfg->throw_count && cfg->throws[i].block == id; i++)
        HW_TRY(hw_vec_push(stack, cfg->throws[i].pad));
    const struct hw_block *block = &cfg->blocks[id];
    uint32_t at = hw_branch_offset(cfg, block);
    struct hw_insn branch;
    bool swaps = block->edge_count == 2 &&
                 hw_cfg_decode(binary, &binary->funcs.at[cfg->func], at, &branch) &&
                 branch.flow == HW_FLOW_BRANCH &&
                 hw_bolt_cpu_of(binary->arch)
                     ->swaps_successors(hw_func_code(binary, cfg->func).bytes + at, branch.size);
    for (uint32_t i = 0; i < block->edge_count; i++)
        HW_TRY(hw_vec_push(stack, cfg->edges[block->first_edge + (i ^ swaps)]));
    return NULL;
}

hw_error *hw_number_blocks(const struct hw_binary *binary, const struct hw_cfg *cfg,
                           bool is_depth_first, hw_u32_vec *order)
{
    order->count = 0;
    HW_TRY(hw_vec_reserve(order, cfg->block_count));
    for (; !is_depth_first && order->count < cfg->block_count; order->count++)
        order->at[order->count] = (uint32_t)order->count;
    if (!is_depth_first)
        return NULL;
    HW_SCOPED(hw_vec_free) hw_u32_vec stack = {0};
    HW_AUTO(free) uint64_t *seen = HW_NEED(calloc(hw_bit_words(cfg->block_count), sizeof *seen));
    for (uint32_t id = cfg->block_count; id-- > 0;)
        if (cfg->blocks[id].is_entry)
            HW_TRY(hw_vec_push(&stack, id));
    while (stack.count) {
        uint32_t id = stack.at[--stack.count];
        if (hw_bit(seen, id))
            continue;
        hw_bit_set(seen, id);
        order->at[order->count++] = id;
        HW_TRY(push_neighbours(binary, cfg, id, &stack));
    }
    return NULL;
}
