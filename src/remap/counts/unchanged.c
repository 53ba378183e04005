// Functions that have not changed keep their counts. Under its functions' new names, the old
// profile is simply laid over the new binary, and what fits is kept.
#include "remap/state.h"

#include "counts/infer/calls.h"
#include "program/names.h"

static hw_error *rename_funcs(const struct hw_remapping *remapping, struct hw_strings *names)
{
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    for (uint32_t old = 0, id; old < remapping->old_count; old++) {
        name.size = 0;
        if (remapping->new_of[old] != HW_NONE)
            hw_put_func_name(&name, remapping->binary, remapping->new_of[old]);
        if (!name.size || hw_strings_find(names, name.data, name.size) != HW_NONE)
            hw_buf_printf(&name, "/lost/%" PRIu32, old); // a name of its own, which nothing has
        HW_TRY(hw_buf_check(&name));
        HW_TRY(hw_strings_add(names, name.data, name.size, &id));
    }
    return NULL;
}

// A hash does not cover callees, so each direct call goes where its site now leads. Without hashes,
// a site that leads to some other old function is a sign that the records fit only by chance.
static bool redirect_calls(const struct hw_remapping *remapping, struct hw_func_counts *counts,
                           bool lacks_hashes)
{
    HW_EACH_OF (call, counts->calls, counts->call_count) {
        const struct hw_site *site = hw_site_at(counts->cfg, call->offset);
        uint32_t callee = site ? hw_site_callee(remapping->binary, site) : HW_NONE;
        if (callee == HW_NONE)
            continue;
        if (lacks_hashes && call->callee != HW_NONE && call->callee != callee)
            return false;
        call->callee = callee;
        call->callee_offset =
            (uint32_t)(site->target - remapping->binary->funcs.at[callee].address);
    }
    return true;
}

static hw_error *import_records(struct hw_remapping *remapping)
{
    HW_SCOPED(hw_strings_free) struct hw_strings names = {0};
    HW_TRY(rename_funcs(remapping, &names));
    struct hw_profile renamed = *remapping->profile;
    renamed.funcs = names;
    return hw_counts_from_fdata(&remapping->counts, remapping->code.cfgs, &renamed, remapping->env);
}

// Imports only the YAML functions whose hash agrees.
static hw_error *import_yaml_funcs(struct hw_remapping *remapping)
{
    const struct hw_profile *all = remapping->profile;
    struct hw_profile same = *all;
    same.yaml_funcs.at =
        HW_NEED(hw_arena_new(&remapping->arena, struct hw_yaml_func, all->yaml_funcs.count));
    same.yaml_funcs.count = 0;
    HW_EACH (yaml_func, &all->yaml_funcs) {
        uint32_t new_func = remapping->new_of[yaml_func->func];
        if (new_func == HW_NONE ||
            yaml_func->hash != remapping->code.hashes.by_func[new_func].function)
            continue;
        same.yaml_funcs.at[same.yaml_funcs.count++] = *yaml_func;
        remapping->olds[yaml_func->func].is_unchanged = true;
    }
    return hw_counts_from_paired_yaml(&remapping->counts, remapping->code.cfgs, &same,
                                      remapping->new_of, &remapping->code.hashes, remapping->env);
}

hw_error *hw_keep_unchanged(struct hw_remapping *remapping)
{
    struct hw_counts *counts = &remapping->counts;
    bool has_yaml_funcs = remapping->profile->yaml_funcs.count > 0;
    HW_TRY(has_yaml_funcs ? import_yaml_funcs(remapping) : import_records(remapping));
    counts->lost_weight = 0;

    size_t kept = 0;
    HW_EACH (func, &counts->funcs) {
        if (remapping->old_of[func->func] == HW_NONE)
            continue;
        struct hw_old_func *old = &remapping->olds[remapping->old_of[func->func]];
        old->is_unchanged = (old->is_unchanged || !has_yaml_funcs) && !func->misfit &&
                            redirect_calls(remapping, func, old->graph.lacks_hashes);
        if (old->is_unchanged)
            counts->funcs.at[kept++] = *func;
    }
    counts->funcs.count = kept;
    hw_index_counts(counts);
    return NULL;
}
