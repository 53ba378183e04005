#include "pipeline/steps/feedback.h"

#include "base/remedy.h"
#include "counts/enough.h"

// More than this share of stale counts means another build. Sound profiles stay far below it.
static const double MOST_STALE_PERCENT = 10;
// Where more of the weight than this has no counterpart, the profile is of another program.
static const double MOST_UNMATCHED = 0.9;

// Event names tell llvm-bolt how to weigh plain samples.
static hw_error *copy_events(struct hw_profile *profile, const struct hw_strings *events)
{
    HW_EACH (event, &events->items)
        HW_TRY(hw_strings_add(&profile->events, event->text, event->size, &(uint32_t){0}));
    return NULL;
}

static hw_error *take_profile(struct hw_feedback *feedback, struct hw_inputs *inputs)
{
    struct hw_target *target = feedback->target;
    if (hw_may_be_stale(feedback)) {
        HW_TRY(hw_merge_finish(&inputs->merge, target->env));
        feedback->profile = inputs->merge.profile;
        inputs->merge.profile = (struct hw_profile){0};
        return NULL;
    }
    feedback->traces = inputs->traces;
    inputs->traces = (struct hw_traces){0};
    feedback->intake.read = feedback->traces.stats;
    HW_TRY(hw_traces_sort(&feedback->traces));
    HW_TRY(hw_attribute(&target->cfgs, hw_target_bat(target), &feedback->traces,
                        &target->options.attribute, target->env, &feedback->offsets,
                        &feedback->intake.attributed));
    if (feedback->offsets.kind == HW_PROFILE_BRANCHES)
        feedback->intake.attributed.unseen = hw_unseen_in_traces(&feedback->traces);
    feedback->profile.kind = feedback->offsets.kind;
    feedback->profile.is_translated = feedback->offsets.is_translated;
    return feedback->profile.kind == HW_PROFILE_SAMPLES
               ? copy_events(&feedback->profile, &feedback->traces.events)
               : NULL;
}

static void warn_of_losses(const struct hw_feedback *feedback)
{
    const struct hw_attribute_stats *stats = &feedback->intake.attributed;
    const struct hw_env *env = feedback->target->env;
    if (stats->unused_samples) {
        hw_warn(env,
                "%" PRIu64 " plain samples are left out, because a profile has either those or "
                "branches",
                stats->unused_samples);
        hw_hint(env, HW_REMEDY_PLAIN_SAMPLES);
    }
    if (stats->unused_traces)
        hw_warn(env, "%" PRIu64 " branches are left out, because plain samples were asked for",
                stats->unused_traces);
}

static hw_error *refuse_empty(const struct hw_feedback *feedback)
{
    const struct hw_traces *traces = &feedback->traces;
    if (feedback->kind == HW_INPUT_TRACES && !traces->stats.samples && !traces->stats.records &&
        !traces->traces.count && !traces->samples.count)
        return hw_fail(HW_ERR_MISMATCH,
                       "%s has no samples at all: record for longer, or sample more often",
                       feedback->name);
    return hw_suggest(
        HW_REMEDY_INSPECT,
        hw_fail(HW_ERR_MISMATCH,
                "%s has no %s in the code of %s. If the time goes to a library, name that",
                feedback->name,
                feedback->intake.attributed.unused_traces ? "plain samples" : "counts",
                feedback->target->binary->path));
}

hw_error *hw_feedback_make(struct hw_feedback *feedback, struct hw_target *target,
                           struct hw_inputs *inputs)
{
    *feedback =
        (struct hw_feedback){target, HW_NEED(strdup(inputs->name ?: "the profile")), inputs->kind};
    HW_TRY(take_profile(feedback, inputs));
    hw_inputs_free(inputs);
    const struct hw_profile *profile = &feedback->profile;
    if (!profile->branches.count && !profile->samples.count && !profile->yaml_funcs.count &&
        hw_offsets_are_empty(&feedback->offsets) && !target->options.allow_empty)
        return hw_suggest(HW_REMEDY_ALLOW_EMPTY, refuse_empty(feedback));
    warn_of_losses(feedback);
    return NULL;
}

void hw_feedback_free(struct hw_feedback *feedback)
{
    hw_counts_free(&feedback->counts);
    hw_hashes_free(&feedback->hashes);
    hw_offsets_free(&feedback->offsets);
    hw_profile_free(&feedback->profile);
    hw_traces_free(&feedback->traces);
    free(feedback->name);
    *feedback = (struct hw_feedback){0};
}

hw_error *hw_feedback_count(struct hw_feedback *feedback)
{
    struct hw_target *target = feedback->target;
    bool is_yaml = feedback->kind == HW_INPUT_YAML;
    if (feedback->counts.cfgs)
        return NULL;
    if (is_yaml && hw_target_bat(target))
        return hw_fail(HW_ERR_MISMATCH,
                       "%s is an optimized binary, and YAML describes the input of one: give that "
                       "input with %s",
                       target->binary->path, feedback->name);
    if (hw_may_be_stale(feedback))
        HW_TRY((is_yaml ? hw_counts_from_yaml : hw_counts_from_fdata)(
            &feedback->counts, &target->cfgs, &feedback->profile, target->env));
    else
        HW_TRY(hw_counts_from_offsets(&feedback->counts, &target->cfgs, &feedback->offsets,
                                      target->env));
    hw_stage_done(target->env, "lay the counts over the CFGs");
    return NULL;
}

hw_error *hw_feedback_to_fdata(struct hw_feedback *feedback, struct hw_profile *profile)
{
    const struct hw_target *target = feedback->target;
    if (feedback->kind == HW_INPUT_FDATA)
        return hw_profile_copy_records(profile, &feedback->profile);
    HW_TRY(copy_events(profile, &feedback->profile.events));
    if (feedback->offsets.kind != HW_PROFILE_EMPTY)
        return hw_offsets_to_fdata(&feedback->offsets, &target->cfgs, target->env, profile);
    HW_TRY(hw_feedback_count(feedback));
    return hw_counts_to_fdata(&feedback->counts, target->env, profile);
}

hw_error *hw_feedback_to_yaml(struct hw_feedback *feedback, struct hw_yaml_options options,
                              struct hw_profile *profile)
{
    options.bat = hw_target_bat(feedback->target);
    options.hashes = &feedback->hashes;
    HW_EACH (func, &feedback->profile.yaml_funcs) {
        options.with_probes |= func->node_count > 0;
        options.with_extern |= func->entered_from_outside > 0;
    }
    HW_TRY(options.bat ? hw_feedback_to_fdata(feedback, profile)
                       : copy_events(profile, &feedback->profile.events));
    HW_TRY(hw_feedback_count(feedback));
    return hw_counts_to_yaml(&feedback->counts, &options, feedback->target->env, profile);
}

hw_error *hw_feedback_check_fresh(struct hw_feedback *feedback)
{
    const struct hw_target *target = feedback->target;
    if (!hw_may_be_stale(feedback))
        return NULL;
    HW_TRY(hw_feedback_count(feedback));
    struct hw_staleness staleness = hw_counts_staleness(&feedback->counts);
    uint64_t stale = hw_target_bat(target) ? feedback->counts.lost_weight : staleness.stale;
    double percent = hw_percent(stale, staleness.total);
    if (percent > MOST_STALE_PERCENT)
        return hw_suggest(HW_REMEDY_REMAP,
                          hw_fail(HW_ERR_MISMATCH,
                                  "%.0f%% of the counts in %s do not fit %s: it is another build",
                                  percent, feedback->name, target->binary->path));
    if (stale) {
        hw_warn(target->env, "%" PRIu64 " counts (%.2f%%) in %s do not fit %s", stale, percent,
                feedback->name, target->binary->path);
        hw_hint(target->env, HW_REMEDY_REMAP);
    }
    return NULL;
}

// Starts the feedback that a stage makes of `source`.
static hw_error *derive(struct hw_feedback *made, struct hw_target *target,
                        const struct hw_feedback *source)
{
    *made = (struct hw_feedback){target, HW_NEED(strdup(source->name)), .intake = source->intake};
    return NULL;
}

static void replace(struct hw_feedback *feedback, struct hw_feedback *made)
{
    hw_feedback_free(feedback);
    *feedback = *made;
    *made = (struct hw_feedback){0};
}

hw_error *hw_feedback_infer(struct hw_feedback *feedback, struct hw_infer_stats *stats)
{
    struct hw_target *target = feedback->target;
    *stats = (struct hw_infer_stats){0};
    if (feedback->profile.kind != HW_PROFILE_SAMPLES)
        return NULL;
    if (feedback->profile.is_translated && target->binary->is_rewritten)
        return hw_fail(
            HW_ERR_UNSUPPORTED,
            "%s is optimized, and inference needs the CFGs of the binary that it was made "
            "from: convert the samples first, then infer with that binary",
            target->binary->path);
    HW_SCOPED(hw_feedback_free) struct hw_feedback inferred = {0};
    HW_TRY(derive(&inferred, target, feedback));
    HW_TRY(hw_feedback_count(feedback));
    HW_TRY(hw_infer(&feedback->counts, target->env, &inferred.counts, stats));
    inferred.profile.kind = inferred.counts.kind;
    replace(feedback, &inferred);
    return NULL;
}

hw_error *hw_feedback_remap(struct hw_feedback *fresh, struct hw_target *target,
                            struct hw_feedback *stale, struct hw_remap_stats *stats)
{
    struct hw_stale_profile old = {stale->name, &stale->profile};
    HW_SCOPED(hw_profile_free) struct hw_profile translated = {0};
    if (stale->target != target) {
        if (hw_target_bat(stale->target))
            HW_TRY(hw_feedback_to_fdata(stale, old.profile = &translated));
        HW_TRY(hw_feedback_count(stale));
        old.counts = &stale->counts;
        old.bat = &stale->target->bat;
    }
    HW_TRY(derive(fresh, target, stale));
    HW_TRY(hw_remap(&target->cfgs, &old, target->env, &fresh->counts, &fresh->hashes, stats));
    double unmatched = stats->funcs[HW_FUNC_BY_NONE].weight;
    if (unmatched > MOST_UNMATCHED && !target->options.allow_empty)
        return hw_fail(
            HW_ERR_MISMATCH,
            "%.0f%% of the counts in %s have no counterpart in %s: is it another program?",
            100 * unmatched, stale->name, target->binary->path);
    fresh->profile.kind = fresh->counts.kind;
    return copy_events(&fresh->profile, &stale->profile.events);
}

hw_error *hw_feedback_refresh(struct hw_feedback *feedback, struct hw_remap_stats *stats)
{
    HW_SCOPED(hw_feedback_free) struct hw_feedback fresh = {0};
    HW_TRY(hw_feedback_remap(&fresh, feedback->target, feedback, stats));
    replace(feedback, &fresh);
    return NULL;
}
