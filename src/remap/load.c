// Loads the old functions from the best source there is: the old binary, YAML, or fdata alone.
#include "remap/state.h"

#include "counts/infer/calls.h"
#include "program/names.h"

static hw_error *make_room(struct hw_remapping *remapping)
{
    remapping->old_count = (uint32_t)remapping->profile->funcs.items.count;
    remapping->olds =
        HW_NEED(hw_arena_new(&remapping->arena, struct hw_old_func, remapping->old_count));
    return NULL;
}

static hw_error *read_yaml_funcs(struct hw_remapping *remapping)
{
    const struct hw_profile *profile = remapping->profile;
    HW_TRY(make_room(remapping));
    HW_EACH (yaml_func, &profile->yaml_funcs) {
        struct hw_old_func *old = &remapping->olds[yaml_func->func];
        old->hash = profile->has_std_hashes ? 0 : yaml_func->hash;
        old->guid = yaml_func->node_count ? yaml_func->nodes[0].guid : 0;
        old->number = yaml_func->number;
        HW_TRY(hw_graph_from_yaml(profile, yaml_func, &remapping->arena, &old->graph));
    }
    return NULL;
}

// Returns from another binary look like entries, so those from outside count only at the start.
static bool is_entry(const struct hw_branch_record *record)
{
    if (record->to.func == HW_NONE || record->to.offset == 0)
        return record->to.func != HW_NONE;
    return record->from.func != HW_NONE && record->from.func != record->to.func;
}

static hw_error *read_branches(struct hw_remapping *remapping)
{
    const struct hw_profile *profile = remapping->profile;
    HW_TRY(make_room(remapping));
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_branch_record) records = {0};
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_sample_record) entries = {0};
    HW_TRY(hw_vec_append(&records, profile->branches.at, profile->branches.count));
    HW_EACH (record, &records)
        if (is_entry(record))
            HW_TRY(hw_vec_push(&entries, {record->to, record->count}));
    HW_TRY(hw_sort_by(&records, from.func));
    HW_TRY(hw_sort_by(&entries, at.func));

    size_t record = 0, entry = 0;
    for (uint32_t func = 0; func < remapping->old_count; func++) {
        size_t records_end = hw_rank(records.at, records.count, from.func, func);
        size_t entries_end = hw_rank(entries.at, entries.count, at.func, func);
        HW_TRY(hw_graph_from_fdata(func, records.at + record, records_end - record,
                                   entries.at + entry, entries_end - entry, &remapping->arena,
                                   &remapping->olds[func].graph));
        record = records_end;
        entry = entries_end;
    }
    return NULL;
}

// Offsets are all that plain samples in fdata have, so each one is a block of its own.
static hw_error *read_samples(struct hw_remapping *remapping)
{
    const struct hw_profile *profile = remapping->profile;
    HW_TRY(make_room(remapping));
    for (size_t first = 0, end = 0; first < profile->samples.count; first = end) {
        const struct hw_sample_record *samples = &profile->samples.at[first];
        while (end < profile->samples.count && profile->samples.at[end].at.func == samples->at.func)
            end++;
        if (samples->at.func == HW_NONE)
            continue;
        struct hw_graph *graph = &remapping->olds[samples->at.func].graph;
        HW_TRY(hw_graph_from_fdata(samples->at.func, NULL, 0, samples, end - first,
                                   &remapping->arena, graph));
        graph->has_samples = true;
    }
    return NULL;
}

static hw_error *read_records(struct hw_remapping *remapping)
{
    return remapping->profile->kind == HW_PROFILE_SAMPLES ? read_samples(remapping)
                                                          : read_branches(remapping);
}

static hw_error *name_func(const struct hw_stale_profile *old, uint32_t func, uint32_t *name_of,
                           struct hw_buf *name)
{
    if (func == HW_NONE || name_of[func] != HW_NONE)
        return NULL;
    name->size = 0;
    hw_put_func_name(name, old->counts->cfgs->binary, func);
    HW_TRY(hw_buf_check(name));
    return hw_strings_add(&old->profile->funcs, name->data, name->size, &name_of[func]);
}

// Adds to the profile's names those of the functions that could have been called but were not.
static hw_error *name_callees(const struct hw_stale_profile *old, uint32_t *name_of)
{
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    memset(name_of, 0xff, old->counts->cfgs->binary->funcs.count * sizeof *name_of);
    HW_EACH (counts, &old->counts->funcs) {
        HW_TRY(name_func(old, counts->func, name_of, &name));
        HW_EACH_OF (call, counts->calls, counts->call_count)
            HW_TRY(name_func(old, call->callee, name_of, &name));
        HW_EACH_OF (site, counts->cfg->sites, counts->cfg->site_count)
            HW_TRY(name_func(old, hw_site_callee(old->counts->cfgs->binary, site), name_of, &name));
    }
    return NULL;
}

static hw_error *read_code(struct hw_remapping *remapping, const struct hw_stale_profile *stale)
{
    HW_SCOPED(hw_code_view_free) struct hw_code_view code = {.cfgs = stale->counts->cfgs};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (counts, &stale->counts->funcs)
        HW_TRY(hw_vec_push(&funcs, counts->func));
    HW_TRY(hw_code_view_add(&code, &funcs, remapping->env));
    HW_TRY(hw_probes_open(stale->counts->cfgs->binary, &code.probes));

    uint32_t *name_of = HW_NEED(
        hw_arena_new(&remapping->arena, uint32_t, stale->counts->cfgs->binary->funcs.count));
    HW_TRY(name_callees(stale, name_of));
    HW_TRY(make_room(remapping));
    HW_EACH (counts, &stale->counts->funcs) {
        struct hw_old_func *old = &remapping->olds[name_of[counts->func]];
        old->hash = code.hashes.by_func[counts->func].function;
        old->guid = code.probes ? hw_probes_root_guid(code.probes, counts->func) : 0;
        old->number = stale->counts->cfgs->binary->funcs.at[counts->func].number;
        HW_TRY(hw_graph_from_code(&code, counts->func, &remapping->arena, &old->graph));
        old->graph.has_samples = stale->profile->kind == HW_PROFILE_SAMPLES;
        HW_TRY(hw_graph_add_counts(&old->graph, counts, name_of, &remapping->arena));
    }
    return NULL;
}

// With its binary, any profile can have YAML functions, whose hashes tell what has not changed.
static hw_error *read_with_binary(struct hw_remapping *remapping,
                                  const struct hw_stale_profile *old)
{
    if (old->bat->lacks_hashes)
        return read_records(remapping);
    if (old->bat->fragments.count) { // its table has the hashes, but the code is gone
        struct hw_yaml_options options = {.bat = old->bat, .with_probes = true};
        HW_TRY(hw_counts_to_yaml(old->counts, &options, remapping->env, old->profile));
        return read_yaml_funcs(remapping);
    }
    struct hw_staleness staleness = hw_counts_staleness(old->counts);
    if (staleness.stale > staleness.total / 2)
        return hw_fail(HW_ERR_MISMATCH, "%s: %.0f%% of the profile does not fit the old binary %s",
                       old->name, hw_percent(staleness.stale, staleness.total),
                       old->counts->cfgs->binary->path);
    HW_TRY(
        hw_counts_to_yaml(old->counts, &(struct hw_yaml_options){0}, remapping->env, old->profile));
    return read_code(remapping, old);
}

hw_error *hw_load_old_funcs(struct hw_remapping *remapping, const struct hw_stale_profile *old)
{
    if (old->counts)
        HW_TRY(read_with_binary(remapping, old));
    else if (remapping->profile->yaml_funcs.count)
        HW_TRY(read_yaml_funcs(remapping));
    else
        HW_TRY(read_records(remapping));

    HW_EACH_OF (func, remapping->olds, remapping->old_count) {
        func->match = HW_FUNC_BY_NONE;
        remapping->weight += func->weight = hw_graph_weight(&func->graph);
    }
    return NULL;
}
