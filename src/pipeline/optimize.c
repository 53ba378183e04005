#include "pipeline/optimize.h"

#include "base/attributes.h"

#include <sys/stat.h>

struct hw_load_options hw_options_to_optimize(struct hw_load_options options, const char *output)
{
    options.untranslated = true;
    options.replaced_output = output;
    return options;
}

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
    HW_EACH (path, &sources->profiles) {
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        HW_TRY(hw_perf_open(*path, &input));
        HW_TRY(hw_mixture_read(&result->profile, &result->target, *path, input));
    }
    return NULL;
}

static hw_error *read_old_profiles(const struct hw_sources *sources, struct hw_optimized *result)
{
    struct hw_mixing_stats *stats = &result->profile.stats;
    HW_SCOPED(hw_feedback_free) struct hw_feedback feedback = {0};
    HW_TRY(hw_load_remapped(&feedback, &result->target, sources, &stats->remapped));
    stats->is_remapped = true;
    return hw_mixture_add(&result->profile, &feedback);
}

hw_error *hw_optimize_plan(struct hw_target *target, struct hw_optimized *result)
{
    HW_TRY(hw_mixture_finish(&result->profile, target));
    return hw_layout_plan(&result->layout, &result->profile.branches, target->env);
}

hw_error *hw_optimize_plan_by(struct hw_feedback *feedback, struct hw_optimized *result)
{
    HW_TRY(hw_remap_if_stale(feedback, &result->profile.stats));
    HW_TRY(hw_feedback_infer(feedback, &result->profile.stats.inferred));
    return hw_layout_plan(&result->layout, &feedback->counts, feedback->target->env);
}

static hw_error *plan_by_profile(const struct hw_sources *sources, struct hw_optimized *result)
{
    HW_TRY((sources->old_binary ? read_old_profiles : read_profiles)(sources, result));
    return hw_optimize_plan(&result->target, result);
}

static hw_error *plan_by_chance(uint64_t seed, struct hw_optimized *result)
{
    struct hw_target *target = &result->target;
    struct hw_counts *zeros = &result->profile.branches;
    HW_SCOPED(hw_vec_free) hw_u32_vec all = {0};
    for (uint32_t func = 0; func < target->binary->funcs.count; func++)
        HW_TRY(hw_vec_push(&all, func));
    HW_TRY(hw_counts_init(zeros, &target->cfgs, all.at, all.count, target->env));
    return hw_layout_shuffle(&result->layout, zeros, seed);
}

static hw_error *save_order(const char *path, struct hw_optimized *result)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(
        hw_layout_write_symbols(&result->layout, result->target.binary, &text, &result->ordered));
    return hw_output_save(path, &text);
}

struct ending {
    const struct hw_target *target;
    struct hw_optimized *result;
    struct hw_output *output;
};

static hw_error *summarize(void *context)
{
    const struct ending *it = context;
    HW_TRY(hw_rewrite_summarize(it->target->binary, &it->result->layout, &it->result->rewritten,
                                it->target->env, &it->result->summary));
    hw_stage_done(it->target->env, "count dyno-stats");
    return NULL;
}

static hw_error *close_output(void *context)
{
    hw_output_close(((struct ending *)context)->output);
    return NULL;
}

static hw_error *rewrite(const struct hw_target *target, struct hw_output *output,
                         struct hw_optimized *result)
{
    result->layout.keeps_small_pages = target->options.keeps_small_pages;
    return hw_rewrite(&target->cfgs, &result->layout, target->env, output, &result->rewritten);
}

hw_error *hw_optimize_rewrite(const struct hw_target *target, struct hw_output *output,
                              struct hw_optimized *result)
{
    HW_TRY(rewrite(target, output, result));
    return summarize(&(struct ending){target, result});
}

hw_error *hw_optimize_save(const struct hw_target *target, const char *path,
                           struct hw_optimized *result)
{
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open(path, S_IRUSR | S_IWUSR, &output));
    HW_TRY(rewrite(target, output, result));
    HW_TRY(hw_output_take_attributes(output, target->binary->path, target->env));
    if (result->rewritten.debug_file.contents.size)
        HW_TRY(hw_debug_file_save(&result->rewritten.debug_file, path, NULL));
    HW_TRY(hw_copy_split_package(target->binary->path, output));
    HW_TRY(hw_output_commit(output));
    return hw_side_by_side(target->env, close_output, summarize,
                           &(struct ending){target, result, HW_TAKE(output)});
}

hw_error *hw_optimize(const struct hw_optimize_request *request, const struct hw_env *env,
                      struct hw_optimized *result)
{
    struct hw_sources sources = request->sources;
    sources.options = hw_options_to_optimize(sources.options, request->output);
    struct hw_target *target = &result->target;
    HW_TRY(hw_check_output(&sources, request->output));
    HW_TRY(hw_load_original(target, &sources, env));
    HW_TRY(
        hw_output_check_distinct(request->output, target->binary->path)); // if it was searched for
    HW_TRY((request->writes_order ? check_orderable : hw_check_rewritable)(target->binary));
    HW_TRY(request->seed ? plan_by_chance(request->seed, result)
                         : plan_by_profile(&sources, result));
    return request->writes_order ? save_order(request->output, result)
                                 : hw_optimize_save(target, request->output, result);
}

hw_error *hw_copy_binary(const char *path, const char *output_path, const struct hw_env *env)
{
    HW_AUTO(hw_binary_close) struct hw_binary *binary = NULL;
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_binary_open_headers(path, NULL, &binary));
    HW_TRY(hw_output_open(output_path, S_IRUSR | S_IWUSR, &output));
    HW_TRY(hw_output_write(output, binary->image, binary->image_size));
    HW_TRY(hw_output_take_attributes(output, path, env));
    return hw_output_commit(output);
}

void hw_optimized_free(struct hw_optimized *result)
{
    hw_rewritten_free(&result->rewritten);
    hw_layout_free(&result->layout);
    hw_mixture_free(&result->profile);
    hw_target_close(&result->target);
}
