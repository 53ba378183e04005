#include "counts/infer/calls.h"

static uint64_t site_count(const struct hw_func_counts *counts, const struct hw_site *site)
{
    const struct hw_block *block = &counts->cfg->blocks[site->block];
    uint64_t executed = counts->blocks[site->block].executed;
    bool is_conditional = hw_site_is_conditional(counts->cfg, site);
    return executed -
           (is_conditional && block->edge_count ? counts->edges[block->first_edge].count : 0);
}

hw_error *hw_count_calls(struct hw_func_counts *counts, const struct hw_binary *binary,
                         const struct hw_call_count *indirect, size_t indirect_count,
                         struct hw_arena *arena)
{
    const struct hw_cfg *cfg = counts->cfg;
    size_t most = indirect_count, next = 0;
    HW_EACH_OF (site, cfg->sites, cfg->site_count)
        most += site->target && site_count(counts, site);
    counts->calls = HW_NEED(hw_arena_new(arena, struct hw_call_count, most));
    counts->call_count = 0;
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        uint64_t count = site_count(counts, site);
        for (; next < indirect_count && indirect[next].offset == site->offset; next++)
            if (count && indirect[next].count)
                counts->calls[counts->call_count++] = indirect[next];
        if (!site->target || !count)
            continue;
        uint32_t callee = hw_site_callee(binary, site);
        uint64_t offset = callee == HW_NONE ? 0 : site->target - binary->funcs.at[callee].address;
        counts->calls[counts->call_count++] =
            (struct hw_call_count){site->offset, callee, (uint32_t)offset, count};
    }

    counts->weight = 0;
    HW_EACH_OF (edge, counts->edges, cfg->edge_count)
        hw_add(&counts->weight, edge->count);
    HW_EACH_OF (call, counts->calls, counts->call_count)
        hw_add(&counts->weight, call->count);
    return NULL;
}
