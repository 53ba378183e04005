// Lays a profile's records over CFGs, by the rules with which llvm-bolt reads fdata.
#include "attribute/namer.h"
#include "attribute/placing.h"

struct placer {
    struct hw_counts *counts;
    const struct hw_profile *profile;
    hw_u32_vec funcs; // of the binary, by name of the profile
    hw_placed_call_vec calls;
};

static void placer_free(struct placer *placer)
{
    hw_vec_free(&placer->funcs);
    hw_vec_free(&placer->calls);
}

static struct hw_func_counts *counts_at(const struct placer *placer, struct hw_place place)
{
    return place.func == HW_NONE ? NULL
                                 : hw_counts_of(placer->counts, placer->funcs.at[place.func]);
}

// Adds to the weight of the function that a count starts in, and returns that if the binary has it.
static struct hw_func_counts *weigh(struct placer *placer, struct hw_place place, uint64_t count)
{
    struct hw_func_counts *func = counts_at(placer, place);
    if (func) {
        hw_add(&func->weight, count);
    } else if (place.func != HW_NONE) {
        hw_add(&placer->counts->lost_weight, count);
    }
    return func;
}

static void enter(struct hw_func_counts *callee, uint64_t offset, uint64_t count)
{
    if (offset == 0)
        hw_add(&callee->entered, count);
    uint32_t block = hw_block_starting_at(callee->cfg, offset);
    if (block != HW_NONE && callee->cfg->blocks[block].is_entry)
        hw_add(&callee->blocks[block].entered, count);
    else if (block != HW_NONE && callee->cfg->blocks[block].is_landing_pad)
        hw_add(&callee->blocks[block].caught, count);
}

// Whether a branch within a function is along an edge, or is one that BOLT passes over.
static bool place_inner_branch(const struct placer *placer, struct hw_func_counts *func,
                               const struct hw_branch_record *record)
{
    const struct hw_cfg *cfg = func->cfg;
    uint32_t from = hw_block_at(cfg, record->from.offset), to = hw_block_at(cfg, record->to.offset);
    if (from == HW_NONE || to == HW_NONE)
        return false;
    bool is_call = hw_site_at(cfg, record->from.offset) &&
                   cfg->blocks[to].offset != cfg->blocks[from].offset + cfg->blocks[from].size;
    struct hw_edge_count count = {record->count, record->mispredicts};
    if (!is_call && cfg->blocks[to].offset == record->to.offset &&
        hw_place_edge(func, from, to, count))
        return true;
    return placer->profile->is_translated && from == to && !is_call;
}

static hw_error *place_branch(struct placer *placer, const struct hw_branch_record *record)
{
    struct hw_func_counts *source = weigh(placer, record->from, record->count),
                          *target = counts_at(placer, record->to);
    if (target && (target != source || record->to.offset == 0))
        enter(target, record->to.offset, record->count);
    if (!source || source->cfg->block_count == 0 ||
        (target == source && place_inner_branch(placer, source, record)))
        return NULL;
    if (hw_can_leave_at(source->cfg, record->from.offset) && record->to.offset <= UINT32_MAX) {
        struct hw_call_count call = {(uint32_t)record->from.offset, target ? target->func : HW_NONE,
                                     target ? (uint32_t)record->to.offset : 0, record->count,
                                     record->mispredicts};
        return hw_vec_push(&placer->calls, {source->func, call});
    }
    // Translation cannot always say where in its block a call was.
    if (target == source || !placer->profile->is_translated)
        hw_add(&source->misfit, record->count);
    return NULL;
}

static void place_sample(struct placer *placer, const struct hw_sample_record *record)
{
    struct hw_func_counts *func = weigh(placer, record->at, record->count);
    if (!func || func->cfg->block_count == 0)
        return;
    uint32_t block = hw_block_at(func->cfg, record->at.offset);
    hw_add(block == HW_NONE ? &func->misfit : &func->blocks[block].samples, record->count);
}

// Memory records name data too, and bring no function into the counts.
static hw_error *start_counts(struct placer *placer, struct hw_cfgs *cfgs, const struct hw_env *env)
{
    const struct hw_profile *profile = placer->profile;
    HW_SCOPED(hw_vec_free) hw_u32_vec counted = {0};
    HW_TRY(hw_find_named_funcs(cfgs->binary, profile, &placer->funcs));
    HW_TRY(hw_vec_resize(&counted, placer->funcs.count + 1));
    uint32_t *is_counted = counted.at + 1; // HW_NONE lands before it
    HW_EACH (record, &profile->branches)
        is_counted[(int32_t)record->from.func] = is_counted[(int32_t)record->to.func] = true;
    HW_EACH (record, &profile->samples)
        is_counted[(int32_t)record->at.func] = true;
    for (size_t i = 0; i < placer->funcs.count; i++)
        if (!is_counted[i])
            placer->funcs.at[i] = HW_NONE;
    return hw_counts_init(placer->counts, cfgs, placer->funcs.at, placer->funcs.count, env);
}

hw_error *hw_counts_from_records(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                 const struct hw_profile *profile, const struct hw_env *env)
{
    HW_SCOPED(placer_free) struct placer placer = {counts, profile};
    HW_TRY(start_counts(&placer, cfgs, env));
    counts->kind = profile->kind;
    HW_EACH (record, &profile->branches)
        HW_TRY(place_branch(&placer, record));
    HW_EACH (record, &profile->samples)
        place_sample(&placer, record);
    return hw_finish_placing(counts, &placer.calls);
}
