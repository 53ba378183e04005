#include "pipeline/diff.h"

#include "base/remedy.h"
#include "bolt/local_names.h"
#include "pipeline/steps/load.h"
#include "report/names/labels.h"

static hw_error *read_alone(struct hw_diff_side *side, const struct hw_env *env)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_open(side->path, &input));
    HW_TRY(hw_format_detect(input, &side->format));
    if (hw_format_has_addresses(side->format))
        return hw_suggest(HW_REMEDY_BINARY,
                          hw_fail(HW_ERR_USAGE,
                                  "%s is %s, which names no functions; give its binary",
                                  input->name, hw_format_name(side->format)));
    HW_TRY((side->format == HW_FORMAT_YAML ? hw_yaml_read : hw_fdata_read)(input, &side->profile));
    if (side->profile.warning)
        hw_warn(env, "%s", side->profile.warning);
    return NULL;
}

static hw_error *take_records(struct hw_feedback *feedback, bool through_cfgs,
                              struct hw_diff_side *side)
{
    side->format = HW_FORMAT_FDATA;
    if (!through_cfgs)
        return hw_feedback_to_fdata(feedback, &side->profile);
    HW_TRY(hw_feedback_count(feedback));
    struct hw_staleness staleness = hw_counts_staleness(&feedback->counts);
    if (staleness.stale && hw_may_be_stale(feedback))
        hw_warn(feedback->target->env, "%.2f%% of the counts in %s do not fit %s, and are left out",
                hw_percent(staleness.stale, staleness.total), side->path,
                feedback->target->binary->path);
    return hw_counts_to_fdata(&feedback->counts, feedback->target->env, &side->profile);
}

static hw_error *keep_known_names(struct hw_diff *diff, const struct hw_binary *binary)
{
    HW_SCOPED(hw_labels_close) struct hw_labels labels = {0};
    HW_TRY(hw_labels_open_names(&labels, binary));
    for (uint32_t func = 0; func < binary->funcs.count; func++) {
        const char *known = hw_linker_name(&labels, func);
        if (!known || *binary->funcs.at[func].name)
            continue;
        const char *name = hw_symbol_label(&labels, func);
        HW_TRY(hw_strings_add(&diff->unnamed, name, strlen(name), &(uint32_t){0}));
        HW_TRY(
            hw_vec_push(&diff->known, HW_NEED(hw_arena_printf(&diff->unnamed.arena, "%s", known))));
    }
    return NULL;
}

static void use_known_names(struct hw_diff *diff)
{
    HW_EACH (func, &diff->overlap.funcs) {
        uint32_t id =
            func->name ? hw_strings_find(&diff->unnamed, func->name, strlen(func->name)) : HW_NONE;
        func->name = id == HW_NONE ? func->name : diff->known.at[id];
    }
}

static hw_error *read_with_binary(struct hw_diff *diff, const char *binary,
                                  const struct hw_env *env)
{
    HW_SCOPED(hw_loaded_free) struct hw_loaded first = {0};
    HW_SCOPED(hw_loaded_free) struct hw_loaded second = {0};
    HW_TRY(hw_load(&first, &(struct hw_sources){binary, {&diff->before.path, 1}}, env));
    HW_TRY(hw_load(&second, &(struct hw_sources){binary, {&diff->after.path, 1}}, env));
    // YAML holds only what lies on a CFG, and what came through BAT has other names and offsets for
    // the same edges. Beside either, the counts on the CFGs are the common ground.
    struct hw_feedback *a = &first.feedback, *b = &second.feedback;
    bool through_cfgs = a->kind == HW_INPUT_YAML || b->kind == HW_INPUT_YAML ||
                        a->profile.is_translated != b->profile.is_translated;
    HW_TRY(keep_known_names(diff, first.target.binary));
    HW_TRY(take_records(a, through_cfgs, &diff->before));
    return take_records(b, through_cfgs, &diff->after);
}

static hw_error *check_has_counts(const struct hw_diff_side *side)
{
    if (hw_profile_total(&side->profile, side->format) > 0)
        return NULL;
    return hw_fail(HW_ERR_MISMATCH, "%s has no counts to compare", side->path);
}

static hw_error *check_comparable(const struct hw_diff_side *a, const struct hw_diff_side *b)
{
    const struct hw_profile *x = &a->profile, *y = &b->profile;
    HW_TRY(check_has_counts(a));
    HW_TRY(check_has_counts(b));
    if (a->format != b->format)
        return hw_suggest(HW_REMEDY_BINARY,
                          hw_fail(HW_ERR_USAGE, "%s is %s and %s is %s; give their binary", a->path,
                                  hw_format_name(a->format), b->path, hw_format_name(b->format)));
    if (x->kind != y->kind && x->kind != HW_PROFILE_EMPTY && y->kind != HW_PROFILE_EMPTY)
        return hw_suggest(HW_REMEDY_INFER,
                          hw_fail(HW_ERR_MISMATCH, "%s has plain samples and %s has branches",
                                  (x->kind == HW_PROFILE_SAMPLES ? a : b)->path,
                                  (x->kind == HW_PROFILE_SAMPLES ? b : a)->path));
    if (x->dfs_order != y->dfs_order || x->has_std_hashes != y->has_std_hashes)
        return hw_suggest(
            HW_REMEDY_BINARY,
            hw_fail(HW_ERR_USAGE,
                    "%s and %s number or hash their blocks differently; give their binary", a->path,
                    b->path));
    return NULL;
}

// Without the binary, only what is written alike is seen to be the same.
static hw_error *check_written_alike(const struct hw_diff_side *a, const struct hw_diff_side *b,
                                     const struct hw_env *env)
{
    if (a->format == HW_FORMAT_FDATA && a->profile.is_translated != b->profile.is_translated)
        return hw_suggest(
            HW_REMEDY_BINARY,
            hw_fail(HW_ERR_USAGE,
                    "%s was taken from an optimized binary and %s was not, so they place the "
                    "same branches differently; give the original binary",
                    (a->profile.is_translated ? a : b)->path,
                    (a->profile.is_translated ? b : a)->path));
    const char *name;
    HW_TRY(hw_find_local_named_twice(&a->profile, &b->profile, &name));
    if (!name)
        return NULL;
    hw_warn(env,
            "local functions such as %s are named with their file in only one profile, and count "
            "as different functions; give the original binary",
            name);
    hw_hint(env, HW_REMEDY_BINARY);
    return NULL;
}

hw_error *hw_diff_profiles(struct hw_diff *diff, const char *binary, const struct hw_env *env)
{
    struct hw_diff_side *before = &diff->before, *after = &diff->after;
    HW_TRY(binary ? read_with_binary(diff, binary, env)
                  : read_alone(before, env) ?: read_alone(after, env));
    HW_TRY(check_comparable(before, after));
    if (!binary)
        HW_TRY(check_written_alike(before, after, env));
    HW_TRY(hw_overlap_measure(&before->profile, &after->profile, before->format, &diff->overlap));
    use_known_names(diff);
    return NULL;
}

void hw_diff_free(struct hw_diff *diff)
{
    hw_strings_free(&diff->unnamed);
    hw_vec_free(&diff->known);
    hw_overlap_free(&diff->overlap);
    hw_profile_free(&diff->before.profile);
    hw_profile_free(&diff->after.profile);
}
