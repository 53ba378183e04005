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

static int compare_calls(const void *left, const void *right)
{
    const struct hw_call_count *a = left, *b = right;
    return HW_COMPARE(a->offset, b->offset) ?: HW_COMPARE(a->callee, b->callee) ?: HW_COMPARE(a->callee_offset, b->callee_offset);
}

static bool fold_call(struct hw_call_count *sum, const struct hw_call_count *repeat)
{
    if (compare_calls(sum, repeat) != 0)
        return false;
    hw_add(&sum->count, repeat->count);
    hw_add(&sum->mispredicts, repeat->mispredicts);
    return true;
}

hw_error *hw_set_calls(struct hw_func_counts *counts, hw_call_vec *calls, struct hw_arena *arena)
{
    HW_TRY(hw_sort_by(calls, offset));
    hw_sort_ties(calls, offset, compare_calls);
    hw_fold(calls, fold_call);
    counts->calls = HW_NEED(hw_arena_copy_vec(arena, calls));
    counts->call_count = (uint32_t)calls->count;
    return NULL;
}

static void raise_to(uint64_t *value, uint64_t least)
{
    *value = HW_MAX(*value, least);
}

// A site may have several callees. One that ends its block by a jump adds to what flows out.
static void raise_to_outflow(struct hw_func_counts *counts, uint32_t id, uint32_t *next)
{
    const struct hw_block *block = &counts->cfg->blocks[id];
    uint64_t out = 0, site = 0;
    HW_EACH_OF (edge, counts->edges + block->first_edge, block->edge_count)
        hw_add(&out, edge->count);
    for (; *next < counts->call_count && counts->calls[*next].offset <= block->last_offset;
         ++*next) {
        const struct hw_call_count *call = &counts->calls[*next];
        site = *next && call[-1].offset == call->offset ? site : 0;
        hw_add(call->offset == block->last_offset && block->exit != HW_EXIT_FALL ? &out : &site,
               call->count);
        raise_to(&counts->blocks[id].executed, site);
    }
    raise_to(&counts->blocks[id].executed, out);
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
        hw_add(&counts->blocks[cfg->edges[edge]].executed, counts->edges[edge].count);
    HW_EACH_OF (call, counts->calls, counts->call_count) {
        uint32_t to = call->callee == counts->func && call->callee_offset
                          ? hw_block_at(cfg, call->callee_offset)
                          : HW_NONE;
        if (to != HW_NONE)
            hw_add(&counts->blocks[to].executed, call->count);
    }
    for (uint32_t id = 0, next_call = 0; id < cfg->block_count; id++)
        raise_to_outflow(counts, id, &next_call);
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
    hw_arena_free(&counts->arena);
    *counts = (struct hw_counts){0};
}
