#include "pipeline/steps/mixture.h"

#include "base/remedy.h"
#include "pipeline/steps/earlier.h"

// A profile of which no more than this does not fit is taken as it is.
static const double STALE_PERCENT = 0.1;

hw_error *hw_remap_if_stale(struct hw_feedback *feedback, struct hw_mixing_stats *stats)
{
    HW_TRY(hw_feedback_count(feedback));
    if (!hw_may_be_stale(feedback))
        return NULL;
    struct hw_staleness staleness = hw_counts_staleness(&feedback->counts);
    uint64_t foreign = feedback->target->options.shares_profiles && feedback->counts.funcs.count
                           ? feedback->counts.lost_weight
                           : 0;
    if (hw_percent(staleness.stale - foreign, staleness.total - foreign) > STALE_PERCENT) {
        stats->is_remapped = true;
        HW_TRY(hw_feedback_refresh(feedback, &stats->remapped));
    }
    return NULL;
}

hw_error *hw_mixture_add(struct hw_mixture *mixture, struct hw_feedback *feedback)
{
    if (!hw_may_be_stale(feedback)) {
        mixture->stats.intake = feedback->intake;
        mixture->stats.unseen = mixture->branches.cfgs ? 0 : feedback->intake.attributed.unseen;
    }
    HW_TRY(hw_remap_if_stale(feedback, &mixture->stats));
    bool has_samples = feedback->counts.kind == HW_PROFILE_SAMPLES;
    return hw_counts_add(has_samples ? &mixture->samples : &mixture->branches, &feedback->counts,
                         feedback->target->env);
}

static hw_error *add_inputs(struct hw_mixture *mixture, struct hw_target *target,
                            struct hw_inputs *inputs)
{
    HW_SCOPED(hw_feedback_free) struct hw_feedback feedback = {0};
    hw_error *error = hw_feedback_make(&feedback, target, inputs);
    if (!error || !(error->remedies & HW_REMEDY_ALLOW_EMPTY))
        return error ?: hw_mixture_add(mixture, &feedback);
    hw_error_free(mixture->emptiness);
    mixture->emptiness = error;
    return NULL;
}

hw_error *hw_mixture_read(struct hw_mixture *mixture, struct hw_target *target, const char *path,
                          struct hw_input *input)
{
    enum hw_format format = HW_FORMAT_PERF;
    if (input)
        HW_TRY(hw_format_detect(input, &format));
    if (hw_format_has_addresses(format))
        return hw_inputs_read_any_round(&mixture->traces, target, path, input);
    HW_SCOPED(hw_inputs_free) struct hw_inputs alone = {0};
    HW_TRY(hw_inputs_read_from(&alone, target, input));
    return add_inputs(mixture, target, &alone);
}

hw_error *hw_mixture_finish(struct hw_mixture *mixture, struct hw_target *target)
{
    if (mixture->traces.name)
        HW_TRY(add_inputs(mixture, target, &mixture->traces));
    if (mixture->samples.cfgs) {
        HW_SCOPED(hw_counts_free) struct hw_counts inferred = {0};
        HW_TRY(hw_infer(&mixture->samples, target->env, &inferred, &mixture->stats.inferred));
        HW_TRY(hw_counts_add(&mixture->branches, &inferred, target->env));
    }
    return mixture->branches.cfgs ? NULL : HW_TAKE(mixture->emptiness);
}

void hw_mixture_free(struct hw_mixture *mixture)
{
    hw_inputs_free(&mixture->traces);
    hw_counts_free(&mixture->branches);
    hw_counts_free(&mixture->samples);
    hw_error_free(mixture->emptiness);
}
