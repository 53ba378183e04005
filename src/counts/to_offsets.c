// Lists the branches and samples from which the same counts would be derived again.
#include "counts/counts.h"

static hw_error *add_branch(hw_branch_vec *branches, struct hw_branch_count branch)
{
    return branch.count || branch.mispredicts ? hw_vec_push(branches, branch) : NULL;
}

hw_error *hw_list_branches(const struct hw_func_counts *counts, hw_branch_vec *branches)
{
    const struct hw_cfg *cfg = counts->cfg;
    for (uint32_t id = 0; id < cfg->block_count; id++) {
        const struct hw_block *block = &cfg->blocks[id];
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++) {
            struct hw_edge_count count = counts->edges[edge];
            if ((count.count | count.mispredicts) == 0)
                continue;
            uint32_t from =
                edge == block->first_edge ? hw_branch_offset(cfg, block) : block->last_offset;
            uint32_t to = cfg->blocks[cfg->edges[edge]].offset;
            uint8_t kind =
                edge == hw_fall_through_edge(block) ? HW_BRANCH_FALL_THROUGH : HW_BRANCH_TAKEN;
            uint64_t returns = HW_MIN(counts->blocks[id].recursive_returns, count.count);
            HW_TRY(add_branch(branches,
                              (struct hw_branch_count){from, to, counts->func, kind,
                                                       count.count - returns, count.mispredicts}));
            HW_TRY(add_branch(branches,
                              (struct hw_branch_count){from, to, counts->func,
                                                       HW_BRANCH_RECURSIVE_RETURN, returns}));
        }
    }
    HW_EACH_OF (call, counts->calls, counts->call_count)
        HW_TRY(add_branch(branches, (struct hw_branch_count){call->offset, call->callee_offset,
                                                             call->callee, HW_BRANCH_TAKEN,
                                                             call->count, call->mispredicts}));
    return NULL;
}

// What the calls bring to each entry point.
struct arrivals {
    struct hw_map ids; // by function and offset, the index in `sums`
    hw_u64_vec sums;
};

static void arrivals_free(struct arrivals *arrivals)
{
    hw_map_free(&arrivals->ids);
    hw_vec_free(&arrivals->sums);
}

static hw_error *add_arrivals(struct arrivals *arrivals, const struct hw_func_counts *caller)
{
    HW_EACH_OF (call, caller->calls, caller->call_count) {
        if (call->callee == HW_NONE || (call->callee == caller->func && call->callee_offset))
            continue;
        uint32_t id = (uint32_t)arrivals->sums.count;
        HW_TRY(hw_map_add(&arrivals->ids, (uint64_t)call->callee << 32 | call->callee_offset, &id));
        if (id == arrivals->sums.count)
            HW_TRY(hw_vec_push(&arrivals->sums, 0));
        hw_add(&arrivals->sums.at[id], call->count);
    }
    return NULL;
}

// What no call accounts for came from outside.
static hw_error *list_entries(const struct arrivals *arrivals, const struct hw_func_counts *func,
                              hw_branch_vec *branches)
{
    for (uint32_t block = 0; block < HW_MAX(func->cfg->block_count, 1); block++) {
        uint32_t offset = block ? func->cfg->blocks[block].offset : 0;
        uint64_t count = block ? func->blocks[block].entered : func->entered;
        hw_add(&count, block ? func->blocks[block].caught : 0);
        uint32_t id =
            count ? hw_map_get(&arrivals->ids, (uint64_t)func->func << 32 | offset) : HW_NONE;
        count -= id == HW_NONE ? 0 : HW_MIN(count, arrivals->sums.at[id]);
        HW_TRY(add_branch(branches,
                          (struct hw_branch_count){0, offset, func->func, HW_BRANCH_TAKEN, count}));
    }
    return NULL;
}

hw_error *hw_counts_to_offsets(const struct hw_counts *counts, struct hw_offset_counts *offsets)
{
    HW_SCOPED(arrivals_free) struct arrivals arrivals = {0};
    HW_SCOPED(hw_vec_free) hw_branch_vec branches = {0};
    offsets->kind = counts->kind;
    HW_EACH (func, &counts->funcs) {
        for (uint32_t block = 0; block < func->cfg->block_count; block++)
            if (func->blocks[block].samples)
                HW_TRY(
                    hw_vec_push(&offsets->samples, {{func->func, func->cfg->blocks[block].offset},
                                                    func->blocks[block].samples}));
        HW_TRY(hw_list_branches(func, &branches));
        HW_TRY(hw_offsets_add_run(offsets, func->func, &branches));
        HW_TRY(add_arrivals(&arrivals, func));
    }
    HW_EACH_OF (func, counts->funcs.at,
                counts->kind == HW_PROFILE_SAMPLES ? 0 : counts->funcs.count)
        HW_TRY(list_entries(&arrivals, func, &branches));
    return hw_offsets_add_run(offsets, HW_NONE, &branches);
}
