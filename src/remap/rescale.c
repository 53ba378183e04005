// A function runs less once it is inlined somewhere, and more once it no longer is. So a changed
// function loses the calls that its old callers no longer make, and gains those of new callers.
//
// Calls that both versions make are taken as they were. Following every difference down the call
// graph would multiply the errors of alignment.
#include "remap/state.h"

#include "remap/balance.h"
#include "remap/odds.h"

#include <math.h>

static const float TOLERANCE = 1.1f;
static const float FRESH = 1;
static const float RESCALE_ROUNDS = 1;

// The entries of a function of the result.
struct entries {
    double old_calls, new_calls;
    double fresh; // the new calls from where there were none
};

struct rescaling {
    struct hw_remapping *remapping;
    struct entries *entries;
    struct hw_map old_links; // the pairs of new functions whose ancestors were caller and callee
};

static void rescaling_free(struct rescaling *rescaling)
{
    hw_map_free(&rescaling->old_links);
}

static struct entries *entries_of(const struct rescaling *rescaling, uint32_t func)
{
    const struct hw_counts *counts = &rescaling->remapping->counts;
    const struct hw_func_counts *found = hw_counts_of(counts, func);
    return found ? &rescaling->entries[found - counts->funcs.at] : NULL;
}

static hw_error *count_old_calls(struct rescaling *rescaling, uint32_t caller)
{
    const struct hw_remapping *remapping = rescaling->remapping;
    const struct hw_shape *shape = &remapping->olds[caller].shape;
    HW_EACH_OF (block, shape->blocks, shape->block_count)
        HW_EACH_OF (call, block->calls, block->call_count) {
            uint32_t callee = hw_heir_of(remapping, call->callee);
            struct entries *entries = entries_of(rescaling, callee);
            if (!entries || !call->odds)
                continue;
            entries->old_calls += block->runs * call->odds;
            HW_TRY(hw_map_set(&rescaling->old_links, (uint64_t)remapping->heirs[caller] << 32 | callee, 0));
        }
    return NULL;
}

static void count_new_calls(const struct rescaling *rescaling)
{
    HW_EACH_OF (e, rescaling->entries, rescaling->remapping->counts.funcs.count) e->new_calls = e->fresh = 0;
    HW_EACH (caller, &rescaling->remapping->counts.funcs)
        HW_EACH_OF (call, caller->calls, caller->call_count) {
            struct entries *entries = entries_of(rescaling, call->callee);
            if (!entries || call->callee_offset || call->callee == caller->func)
                continue;
            entries->new_calls += (double)call->count;
            if (hw_map_get(&rescaling->old_links, (uint64_t)caller->func << 32 | call->callee) == HW_NONE)
                entries->fresh += (double)call->count;
        }
}

static double wanted_entries(const struct hw_old_func *old, const struct entries *entries)
{
    if (!old || !old->weight)
        return entries->new_calls;
    double entered = old->shape.blocks[0].entered;
    double least = HW_MAX(entered - old->inlined, 0);
    double called = entries->new_calls + HW_MAX(entered - entries->old_calls, 0);
    return HW_MAX(least, HW_MIN(called, least + FRESH * entries->fresh));
}

static struct hw_wish scaled(uint64_t count, double factor)
{
    return (struct hw_wish){(double)count * factor, 1};
}

// Rounding each count by itself would not conserve flow.
static hw_error *scale_flow(struct hw_func_counts *counts, double factor, struct hw_arena *scratch)
{
    const struct hw_cfg *cfg = counts->cfg;
    struct hw_wishes wishes;
    HW_TRY(hw_wishes_init(&wishes, cfg, scratch));
    uint64_t *mispredicts = HW_NEED(hw_arena_new(scratch, uint64_t, cfg->edge_count));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        uint64_t left = counts->blocks[i].executed;
        for (uint32_t e = block->first_edge; e < block->first_edge + block->edge_count; e++) {
            wishes.edges[e] = scaled(counts->edges[e].count, factor);
            mispredicts[e] = hw_whole_count((double)counts->edges[e].mispredicts * factor);
            left -= HW_MIN(left, counts->edges[e].count);
        }
        wishes.blocks[i].enter = scaled(counts->blocks[i].entered + counts->blocks[i].caught, factor);
        wishes.blocks[i].leave = scaled(left, factor);
    }
    HW_TRY(hw_balance(&wishes, counts, scratch));
    for (uint32_t e = 0; e < cfg->edge_count; e++)
        counts->edges[e].mispredicts = HW_MIN(mispredicts[e], counts->edges[e].count);
    return NULL;
}

static hw_error *rescale(void *context, size_t index, unsigned worker)
{
    const struct rescaling *rescaling = context;
    struct hw_remapping *remapping = rescaling->remapping;
    struct hw_func_counts *counts = &remapping->counts.funcs.at[index];
    const struct entries *entries = &rescaling->entries[index];
    uint32_t old = remapping->ancestors[counts->func];
    if (!counts->entered || !counts->cfg->block_count ||
        remapping->binary->funcs.at[counts->func].parent != HW_NONE ||
        (old != HW_NONE && remapping->olds[old].is_kept))
        return NULL;
    double factor = wanted_entries(old == HW_NONE ? NULL : &remapping->olds[old], entries) /
                    (double)counts->entered;
    if (factor < TOLERANCE && factor > 1 / TOLERANCE)
        return NULL;

    HW_TRY(scale_flow(counts, factor, hw_fresh_scratch(remapping, worker)));
    size_t indirect = 0;
    HW_EACH_OF (call, counts->calls, counts->call_count)
        if (!hw_site_at(counts->cfg, call->offset)->target) {
            call->count = hw_whole_count((double)call->count * factor);
            call->mispredicts = hw_whole_count((double)call->mispredicts * factor);
            counts->calls[indirect++] = *call;
        }
    return hw_count_calls(counts, remapping->binary, counts->calls, indirect,
                          &remapping->workers[worker].counts);
}

hw_error *hw_rescale_callees(struct hw_remapping *remapping)
{
    size_t count = remapping->counts.funcs.count;
    HW_SCOPED(rescaling_free) struct rescaling rescaling = {remapping,
                                  HW_NEED(hw_arena_new(&remapping->arena, struct entries, count))};
    for (uint32_t old = 0; old < remapping->old_count; old++)
        HW_TRY(count_old_calls(&rescaling, old));
    for (int round = 0; round < RESCALE_ROUNDS; round++) {
        count_new_calls(&rescaling);
        HW_TRY(hw_parallel_for(remapping->env, count, rescale, &rescaling));
    }
    return NULL;
}
