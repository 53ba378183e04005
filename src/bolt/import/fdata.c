// Turns the names in fdata's records into functions of the binary.
#include "bolt/import/import.h"
#include "bolt/namer.h"

static uint32_t func_of(const uint32_t *funcs, struct hw_location location)
{
    return location.func == HW_NONE ? HW_NONE : funcs[location.func];
}

static uint32_t offset_of(struct hw_location location)
{
    return (uint32_t)HW_MIN(location.offset, INT32_MAX); // no function is that long
}

hw_error *hw_import_records(const struct hw_profile *profile, const uint32_t *funcs,
                            struct hw_offset_counts *offsets, uint64_t *lost)
{
    offsets->kind = profile->kind;
    offsets->is_translated = profile->is_translated;
    struct hw_branch_count *next =
        HW_NEED(hw_arena_new(&offsets->arena, struct hw_branch_count, profile->branches.count));
    HW_EACH (record, &profile->branches) {
        uint32_t func = func_of(funcs, record->from);
        if (func == HW_NONE && record->from.func != HW_NONE)
            hw_add(lost, record->count);
        if (record == profile->branches.at || record[-1].from.func != record->from.func)
            HW_TRY(hw_vec_push(&offsets->runs, {func, .at = next}));
        hw_vec_last(&offsets->runs)->count++;
        *next++ = (struct hw_branch_count){
            offset_of(record->from), offset_of(record->to), func_of(funcs, record->to),
            HW_BRANCH_TAKEN,         record->count,         record->mispredicts};
    }
    HW_EACH (record, &profile->samples) {
        uint32_t func = func_of(funcs, record->at);
        if (func != HW_NONE)
            HW_TRY(hw_vec_push(&offsets->samples, {{func, record->at.offset}, record->count}));
        else if (record->at.func != HW_NONE)
            hw_add(lost, record->count);
    }
    return NULL;
}

hw_error *hw_counts_from_fdata(struct hw_counts *counts, struct hw_cfgs *cfgs,
                               const struct hw_profile *profile, const struct hw_env *env)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_SCOPED(hw_offsets_free) struct hw_offset_counts offsets = {0};
    HW_SCOPED(hw_bolt_view_free) struct hw_bolt_view view = {0};
    HW_TRY(hw_find_named_funcs(cfgs->binary, profile, &funcs));
    HW_TRY(hw_import_records(profile, funcs.at, &offsets, &counts->lost_weight));
    HW_TRY(hw_counts_from_offsets(counts, cfgs, &offsets, env));
    HW_TRY(hw_bolt_view_add(&view, cfgs, NULL, 0, env));
    hw_restore_omissions(counts, &view, false);
    return NULL;
}
