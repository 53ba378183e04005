// Lays a profile's YAML functions over CFGs, by the rules with which llvm-bolt reads YAML.
#include "counts/namer.h"
#include "counts/placing.h"

struct placer {
    struct hw_counts *counts;
    const struct hw_profile *profile;
    const uint32_t *funcs; // of the binary, by name of the profile
    const struct hw_hashes *hashes;
    hw_placed_call_vec calls;
    hw_u32_vec order; // the current function's blocks, by the ids that the profile gives them
};

static void placer_free(struct placer *placer)
{
    hw_vec_free(&placer->calls);
    hw_vec_free(&placer->order);
}

static uint64_t weight_of(const struct hw_yaml_func *yaml_func)
{
    uint64_t weight = 0;
    HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count) {
        hw_add(&weight, block->samples);
        HW_EACH_OF (edge, block->edges, block->edge_count)
            hw_add(&weight, edge->count);
        HW_EACH_OF (call, block->calls, block->call_count)
            hw_add(&weight, call->count);
    }
    return weight;
}

// The hashes of BOLT 17 and older depend on its own build, so the build-id has to vouch instead.
static bool hash_agrees(const struct placer *placer, uint32_t func, uint64_t hash)
{
    if (!placer->profile->has_std_hashes)
        return hash == placer->hashes->by_func[func].function;
    const struct hw_build_id *own = &placer->counts->cfgs->binary->build_id;
    return strcmp(placer->profile->build_id ?: "", hw_build_id_text(own).text) == 0;
}

static bool is_fresh(const struct placer *placer, const struct hw_cfg *cfg,
                     const struct hw_yaml_func *yaml_func)
{
    return yaml_func->cfg_block_count == cfg->block_count && cfg->block_count > 0 &&
           hash_agrees(placer, cfg->func, yaml_func->hash);
}

static hw_error *number_blocks(struct placer *placer, const struct hw_cfg *cfg)
{
    uint32_t count = cfg->block_count;
    HW_TRY(hw_vec_resize(&placer->order, count));
    if (placer->profile->dfs_order)
        HW_TRY(hw_cfg_dfs_order(cfg, placer->order.at, &count));
    else
        for (uint32_t id = 0; id < count; id++)
            placer->order.at[id] = id;
    placer->order.count = count;
    return NULL;
}

// The offset of a function's `nth` entry point, or 0 if it has none.
static uint32_t entry_offset(const struct hw_cfg *cfg, uint32_t nth)
{
    return nth > 0 && nth <= cfg->entry_count ? cfg->entries[nth - 1] : 0;
}

static hw_error *place_call(struct placer *placer, struct hw_func_counts *func,
                            const struct hw_block *block, const struct hw_yaml_call *item)
{
    if (item->count == 0 && item->mispredicts == 0)
        return NULL;
    uint32_t offset = block->offset + item->offset;
    if (item->offset >= block->size || !hw_can_leave_at(func->cfg, offset)) {
        hw_add(&func->misfit, item->count);
        return NULL;
    }
    const struct hw_func_counts *callee =
        item->callee == HW_NONE ? NULL : hw_counts_of(placer->counts, placer->funcs[item->callee]);
    struct hw_call_count call = {offset, callee ? callee->func : HW_NONE,
                                 callee ? entry_offset(callee->cfg, item->entry) : 0, item->count,
                                 item->mispredicts};
    return hw_vec_push(&placer->calls, {func->func, call});
}

static hw_error *place_block(struct placer *placer, struct hw_func_counts *func,
                             const struct hw_yaml_block *item)
{
    if (item->id >= placer->order.count) {
        hw_add(&func->misfit, weight_of(&(struct hw_yaml_func){
                                  .block_count = 1, .blocks = (struct hw_yaml_block *)item}));
        return NULL;
    }
    uint32_t id = placer->order.at[item->id];
    const struct hw_block *block = &func->cfg->blocks[id];
    hw_add(&func->blocks[id].samples, item->samples);
    if (block->is_entry && id > 0)
        hw_add(&func->blocks[id].entered, item->entered);
    else if (block->is_landing_pad)
        hw_add(&func->blocks[id].caught, item->entered);
    HW_EACH_OF (edge, item->edges, item->edge_count) {
        struct hw_edge_count count = {edge->count, edge->mispredicts};
        if (edge->target >= placer->order.count ||
            !hw_place_edge(func, id, placer->order.at[edge->target], count))
            hw_add(&func->misfit, edge->count);
    }
    HW_EACH_OF (call, item->calls, item->call_count)
        HW_TRY(place_call(placer, func, block, call));
    return NULL;
}

static hw_error *place_yaml_func(struct placer *placer, const struct hw_yaml_func *yaml_func)
{
    struct hw_func_counts *func = hw_counts_of(placer->counts, placer->funcs[yaml_func->func]);
    uint64_t weight = weight_of(yaml_func);
    if (!func) {
        hw_add(&placer->counts->lost_weight, weight);
        return NULL;
    }
    hw_add(&func->weight, weight);
    hw_add(&func->entered_from_outside, yaml_func->entered_from_outside);
    if (placer->profile->kind != HW_PROFILE_SAMPLES)
        hw_add(&func->entered, yaml_func->entered);
    if (func->cfg->block_count)
        func->blocks[0].entered = func->entered;
    if (!is_fresh(placer, func->cfg, yaml_func)) {
        hw_add(&func->misfit, weight);
        return NULL;
    }
    HW_TRY(number_blocks(placer, func->cfg));
    HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count)
        HW_TRY(place_block(placer, func, block));
    return NULL;
}

// YAML does not say at which entry point an indirect jump arrived. If the callee's start was not
// entered that often, it is the first one that was.
static void guess_indirect_entries(const struct hw_counts *counts, hw_placed_call_vec *calls)
{
    HW_EACH (placed, calls) {
        const struct hw_func_counts *callee = hw_counts_of(counts, placed->call.callee);
        if (!callee || placed->call.callee_offset || callee->entered >= placed->call.count)
            continue;
        const struct hw_site *site =
            hw_site_at(counts->cfgs->by_func[placed->func], placed->call.offset);
        for (uint32_t id = callee->cfg->block_count; !(site && site->target) && id-- > 1;)
            if (callee->blocks[id].entered >= placed->call.count)
                placed->call.callee_offset = callee->cfg->blocks[id].offset;
    }
}

hw_error *hw_counts_from_paired_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                     const struct hw_profile *profile, const uint32_t *funcs,
                                     struct hw_hashes *hashes, const struct hw_env *env)
{
    HW_SCOPED(placer_free) struct placer placer = {counts, profile, funcs, hashes};
    HW_SCOPED(hw_vec_free) hw_u32_vec found = {0};
    HW_TRY(hw_counts_init(counts, cfgs, funcs, profile->funcs.items.count, env));
    counts->kind = profile->kind;
    HW_EACH (yaml_func, &profile->yaml_funcs)
        if (funcs[yaml_func->func] != HW_NONE)
            HW_TRY(hw_vec_push(&found, funcs[yaml_func->func]));
    HW_TRY(hw_hashes_compute(hashes, cfgs, found.at, found.count, env));
    HW_EACH (yaml_func, &profile->yaml_funcs)
        HW_TRY(place_yaml_func(&placer, yaml_func));
    guess_indirect_entries(counts, &placer.calls);
    return hw_finish_placing(counts, &placer.calls, env);
}

hw_error *hw_counts_from_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                              const struct hw_profile *profile, const struct hw_env *env)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_SCOPED(hw_hashes_free) struct hw_hashes hashes = {.dfs_order = profile->dfs_order};
    HW_TRY(hw_find_named_funcs(cfgs->binary, profile, &funcs));
    return hw_counts_from_paired_yaml(counts, cfgs, profile, funcs.at, &hashes, env);
}
