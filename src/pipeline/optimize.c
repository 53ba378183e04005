#include "pipeline/optimize.h"

#include "base/attributes.h"

#include <sys/stat.h>

// A profile of which no more than this does not fit is taken as it is.
static const double STALE_PERCENT = 0.1;

static hw_error *check_orderable(const struct hw_binary *binary)
{
    if (!binary->is_rewritten && binary->symbols.count)
        return NULL;
    return hw_fail(HW_ERR_UNSUPPORTED,
                   "%s is %s; an order for the linker needs the file as the linker wrote it",
                   binary->path, binary->is_rewritten ? "already optimized" : "stripped");
}

static hw_error *read_profiles(const struct hw_sources *sources, struct hw_optimized *result)
{
    struct hw_target *target = &result->loaded.target;
    struct hw_feedback *feedback = &result->loaded.feedback;
    result->is_remapped = sources->old_binary;
    if (sources->old_binary)
        return hw_load_remapped(feedback, target, sources, &result->remapped);
    HW_SCOPED(hw_inputs_free) struct hw_inputs inputs = {0};
    HW_EACH (profile, &sources->profiles)
        HW_TRY(hw_inputs_read(&inputs, target, *profile));
    return hw_feedback_make(feedback, target, &inputs);
}

static hw_error *remap_if_stale(struct hw_feedback *feedback, struct hw_optimized *result)
{
    HW_TRY(hw_feedback_count(feedback));
    if (!hw_may_be_stale(feedback))
        return NULL;
    struct hw_staleness staleness = hw_counts_staleness(&feedback->counts);
    if (hw_percent(staleness.stale, staleness.total) > STALE_PERCENT) {
        result->is_remapped = true;
        HW_TRY(hw_feedback_refresh(feedback, &result->remapped));
    }
    return hw_restore_fall_throughs(&feedback->counts);
}

static hw_error *plan_by_profile(const struct hw_sources *sources, struct hw_optimized *result)
{
    struct hw_feedback *feedback = &result->loaded.feedback;
    HW_TRY(read_profiles(sources, result));
    HW_TRY(remap_if_stale(feedback, result));
    HW_TRY(hw_feedback_infer(feedback, &result->inferred));
    return hw_layout_plan(&result->layout, &feedback->counts, feedback->target->env);
}

static hw_error *plan_by_chance(uint64_t seed, struct hw_optimized *result)
{
    struct hw_target *target = &result->loaded.target;
    struct hw_counts *zeros = &result->loaded.feedback.counts;
    HW_SCOPED(hw_vec_free) hw_u32_vec all = {0};
    for (uint32_t func = 0; func < target->binary->funcs.count; func++)
        HW_TRY(hw_vec_push(&all, func));
    HW_TRY(hw_counts_init(zeros, &target->cfgs, all.at, all.count, target->env));
    return hw_layout_shuffle(&result->layout, zeros, seed);
}

static hw_error *save_order(const char *path, struct hw_optimized *result)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    result->ordered = hw_layout_write_symbols(&result->layout, result->loaded.target.binary, &text);
    return hw_output_save(path, &text);
}

static hw_error *save_binary(const char *path, struct hw_optimized *result)
{
    const struct hw_target *target = &result->loaded.target;
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open(path, S_IRUSR | S_IWUSR, &output));
    HW_TRY(hw_rewrite(&target->cfgs, &result->layout, target->env, output, &result->rewritten));
    HW_TRY(hw_rewrite_summarize(target->binary, &result->layout, &result->rewritten, target->env,
                                &result->summary));
    hw_stage_done(target->env, "count dyno-stats");
    HW_TRY(hw_output_take_attributes(output, target->binary->path, target->env));
    return hw_output_commit(output);
}

hw_error *hw_optimize(const struct hw_optimize_request *request, const struct hw_env *env,
                      struct hw_optimized *result)
{
    struct hw_sources sources = request->sources;
    sources.options.attribute.beyond_bolt = sources.options.untranslated = true;
    struct hw_target *target = &result->loaded.target;
    HW_TRY(hw_check_output(&sources, request->output));
    HW_TRY(hw_load_target(target, &sources, env));
    HW_TRY(
        hw_output_check_distinct(request->output, target->binary->path)); // if it was searched for
    HW_TRY((request->writes_order ? check_orderable : hw_check_rewritable)(target->binary));
    HW_TRY(request->seed ? plan_by_chance(request->seed, result)
                         : plan_by_profile(&sources, result));
    return (request->writes_order ? save_order : save_binary)(request->output, result);
}

void hw_optimized_free(struct hw_optimized *result)
{
    hw_rewritten_free(&result->rewritten);
    hw_layout_free(&result->layout);
    hw_loaded_free(&result->loaded);
}
