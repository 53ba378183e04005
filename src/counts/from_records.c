// Lays a profile's records over CFGs, by the rules with which llvm-bolt reads fdata.
#include "counts/namer.h"
#include "counts/placing.h"

// Branch records in a row that start in one function.
struct run {
    uint32_t func; // an index in the counts' `funcs`
    size_t first, count;
};

struct worker {
    hw_placed_call_vec calls;
} HW_OWN_CACHE_LINES;

struct placer {
    struct hw_counts *counts;
    const struct hw_profile *profile;
    const struct hw_env *env;
    hw_u32_vec funcs;        // of the binary, by name of the profile
    HW_VEC(struct run) runs; // by function; one with several names has several
    struct worker *workers;
};

static void placer_free(struct placer *placer)
{
    hw_vec_free(&placer->funcs);
    hw_vec_free(&placer->runs);
    HW_EACH_OF (worker, placer->workers, placer->workers ? hw_thread_count(placer->env) : 0)
        hw_vec_free(&worker->calls);
    free(placer->workers);
}

static struct hw_func_counts *counts_at(const struct placer *placer, struct hw_location place)
{
    return place.func == HW_NONE ? NULL
                                 : hw_counts_of(placer->counts, placer->funcs.at[place.func]);
}

// Adds to the weight of the function that a count starts in, and returns that if the binary has it.
static struct hw_func_counts *weigh(struct placer *placer, struct hw_location place, uint64_t count)
{
    struct hw_func_counts *func = counts_at(placer, place);
    if (place.func != HW_NONE)
        hw_add(func ? &func->weight : &placer->counts->lost_weight, count);
    return func;
}

static void enter(struct hw_func_counts *callee, uint64_t offset, uint64_t count)
{
    if (offset == 0) { // which is by far the most common, and needs no search
        hw_add(&callee->entered, count);
        if (callee->cfg->block_count)
            callee->blocks[0].entered = callee->entered;
        return;
    }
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

// BOLT 18 and older list returns too.
static bool is_return(const struct hw_cfg *cfg, uint64_t offset)
{
    uint32_t block = hw_block_at(cfg, offset);
    return block != HW_NONE && cfg->blocks[block].exit == HW_EXIT_RETURN &&
           cfg->blocks[block].last_offset == offset;
}

static hw_error *place_branch(const struct placer *placer, struct hw_func_counts *source,
                              const struct hw_branch_record *record, hw_placed_call_vec *calls)
{
    const struct hw_func_counts *target = counts_at(placer, record->to);
    if (target == source && place_inner_branch(placer, source, record))
        return NULL;
    if (hw_can_leave_at(source->cfg, record->from.offset) && record->to.offset <= UINT32_MAX) {
        struct hw_call_count call = {(uint32_t)record->from.offset, target ? target->func : HW_NONE,
                                     target ? (uint32_t)record->to.offset : 0, record->count,
                                     record->mispredicts};
        return hw_vec_push(calls, {source->func, call});
    }
    if (is_return(source->cfg, record->from.offset)) {
        source->weight -= HW_MIN(source->weight, record->count);
        return NULL;
    }
    // Translation cannot always say where in its block a call was.
    if (target == source || !placer->profile->is_translated)
        hw_add(&source->misfit, record->count);
    return NULL;
}

static hw_error *place_departures(void *context, size_t index, unsigned worker)
{
    const struct placer *placer = context;
    struct hw_func_counts *func = &placer->counts->funcs.at[index];
    if (func->cfg->block_count == 0)
        return NULL;
    hw_cfg_prefetch(func->cfg);
    const struct run *runs = placer->runs.at;
    for (size_t i = hw_lower_bound(runs, placer->runs.count, func, index);
         i < placer->runs.count && runs[i].func == index; i++)
        HW_EACH_OF (record, placer->profile->branches.at + runs[i].first, runs[i].count)
            HW_TRY(place_branch(placer, func, record, &placer->workers[worker].calls));
    return NULL;
}

// Does what concerns more than the function that a branch starts in, and finds the runs.
static hw_error *place_arrivals(struct placer *placer)
{
    const struct hw_branch_record *records = placer->profile->branches.at;
    for (size_t i = 0; i < placer->profile->branches.count; i++) {
        const struct hw_branch_record *record = &records[i];
        struct hw_func_counts *source = weigh(placer, record->from, record->count),
                              *target = counts_at(placer, record->to);
        if (target && (target != source || record->to.offset == 0))
            enter(target, record->to.offset, record->count);
        if (!source)
            continue;
        if (i == 0 || record[-1].from.func != record->from.func)
            HW_TRY(hw_vec_push(&placer->runs, {(uint32_t)(source - placer->counts->funcs.at), i}));
        hw_vec_last(&placer->runs)->count++;
    }
    return hw_sort_by(&placer->runs, func);
}

static hw_error *place_branches(struct placer *placer)
{
    HW_TRY(place_arrivals(placer));
    HW_TRY(
        hw_parallel_for_many(placer->env, placer->counts->funcs.count, place_departures, placer));
    HW_EACH_OF (worker, placer->workers + 1, hw_thread_count(placer->env) - 1)
        HW_TRY(hw_vec_append(&placer->workers->calls, worker->calls.at, worker->calls.count));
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
static hw_error *start_counts(struct placer *placer, struct hw_cfgs *cfgs)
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
    return hw_counts_init(placer->counts, cfgs, placer->funcs.at, placer->funcs.count, placer->env);
}

hw_error *hw_counts_from_records(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                 const struct hw_profile *profile, const struct hw_env *env)
{
    HW_SCOPED(placer_free) struct placer placer = {counts, profile, env};
    placer.workers = HW_NEED(hw_new_workers(env, sizeof *placer.workers));
    HW_TRY(start_counts(&placer, cfgs));
    counts->kind = profile->kind;
    HW_TRY(place_branches(&placer));
    HW_EACH (record, &profile->samples)
        place_sample(&placer, record);
    return hw_finish_placing(counts, &placer.workers->calls, env);
}
