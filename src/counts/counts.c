#include "counts/counts.h"

hw_error *hw_func_counts_init(struct hw_func_counts *counts, const struct hw_cfg *cfg,
                              struct hw_arena *arena)
{
    *counts = (struct hw_func_counts){
        .func = cfg->func,
        .cfg = cfg,
        .blocks = HW_NEED(hw_arena_new(arena, struct hw_block_count, cfg->block_count)),
        .edges = HW_NEED(hw_arena_new(arena, struct hw_edge_count, cfg->edge_count)),
    };
    return NULL;
}

hw_error *hw_counts_init(struct hw_counts *counts, struct hw_cfgs *cfgs, const uint32_t *funcs,
                         size_t func_count, const struct hw_env *env)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec distinct = {0};
    HW_EACH_OF (func, funcs, func_count)
        if (*func != HW_NONE)
            HW_TRY(hw_vec_push(&distinct, *func));
    HW_TRY(hw_sort_distinct(&distinct));
    HW_TRY(hw_cfgs_build(cfgs, distinct.at, distinct.count, env));

    struct hw_arena *arena = &counts->arena;
    counts->cfgs = cfgs;
    counts->index_of = HW_NEED(hw_arena_new(arena, uint32_t, cfgs->binary->funcs.count));
    HW_TRY(hw_vec_resize(&counts->funcs, distinct.count));
    for (uint32_t i = 0; i < distinct.count; i++) {
        HW_TRY(hw_func_counts_init(&counts->funcs.at[i], cfgs->by_func[distinct.at[i]], arena));
        counts->index_of[distinct.at[i]] = i;
    }
    return NULL;
}

struct hw_func_counts *hw_counts_of(const struct hw_counts *counts, uint32_t func)
{
    if (func == HW_NONE || counts->funcs.count == 0)
        return NULL;
    struct hw_func_counts *found = &counts->funcs.at[counts->index_of[func]];
    return found->func == func ? found : NULL;
}

static void raise_to(uint64_t *value, uint64_t least)
{
    *value = HW_MAX(*value, least);
}

void hw_counts_derive(struct hw_func_counts *counts)
{
    const struct hw_cfg *cfg = counts->cfg;
    HW_EACH_OF (block, counts->blocks, cfg->block_count) {
        block->executed = block->entered;
        hw_add(&block->executed, block->caught);
        hw_add(&block->executed, block->samples);
    }
    for (uint32_t edge = 0; edge < cfg->edge_count; edge++)
        if (cfg->edges[edge] != 0) // the first block has the function's count
            hw_add(&counts->blocks[cfg->edges[edge]].executed, counts->edges[edge].count);
    for (uint32_t id = 0; id < cfg->block_count; id++)
        HW_EACH_OF (edge, counts->edges + cfg->blocks[id].first_edge, cfg->blocks[id].edge_count)
            raise_to(&counts->blocks[id].executed, edge->count);
    HW_EACH_OF (call, counts->calls, counts->call_count) {
        const struct hw_site *site = hw_site_at(cfg, call->offset);
        if (site && site->target)
            raise_to(&counts->blocks[site->block].executed, call->count);
    }
}

struct hw_staleness hw_counts_staleness(const struct hw_counts *counts)
{
    struct hw_staleness staleness = {counts->lost_weight, counts->lost_weight};
    HW_EACH (func, &counts->funcs) {
        hw_add(&staleness.stale, func->misfit);
        hw_add(&staleness.total, func->weight);
    }
    return staleness;
}

void hw_counts_free(struct hw_counts *counts)
{
    hw_vec_free(&counts->funcs);
    hw_hashes_free(&counts->hashes);
    hw_arena_free(&counts->arena);
    *counts = (struct hw_counts){0};
}
