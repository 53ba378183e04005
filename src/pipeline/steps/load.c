#include "pipeline/steps/load.h"

#include "base/output.h"
#include "pipeline/steps/earlier.h"
#include "trace/perf/binary/locate.h"

hw_error *hw_check_output(const struct hw_sources *sources, const char *output)
{
    if (!output)
        return NULL;
    const char *const binaries[] = {sources->binary, sources->options.binary.debug_file,
                                    sources->old_binary, sources->old_debug_file};
    HW_EACH_OF (binary, binaries, HW_COUNT(binaries))
        if (*binary)
            HW_TRY(hw_output_check_distinct(output, *binary));
    HW_EACH (profile, &sources->profiles)
        HW_TRY(hw_output_check_distinct(output, *profile));
    return NULL;
}

static hw_error *open_headers(struct hw_target *target, const struct hw_sources *sources,
                              const struct hw_env *env)
{
    struct hw_identity identity = hw_identity_on_disk(sources->binary);
    if (identity.has_code || identity.build_id.size == 0)
        return hw_target_open_headers(target, sources->binary, &sources->options, env);
    HW_SCOPED(hw_located_free) struct hw_located program = {0};
    HW_TRY(hw_locate_code_of(sources->binary, &identity.build_id, sources->profiles.at,
                             sources->profiles.count, sources->options.symfs, &program));
    struct hw_load_options options = sources->options;
    options.binary.debug_file = program.identity.has_symbols ? NULL : sources->binary;
    return hw_target_open_headers(target, hw_buf_text(&program.path), &options, env);
}

hw_error *hw_load_target(struct hw_target *target, const struct hw_sources *sources,
                         const struct hw_env *env)
{
    HW_TRY(open_headers(target, sources, env));
    return hw_target_analyse(target);
}

hw_error *hw_load(struct hw_loaded *loaded, const struct hw_sources *sources,
                  const struct hw_env *env)
{
    struct hw_target *target = &loaded->target;
    HW_SCOPED(hw_inputs_free) struct hw_inputs inputs = {0};
    HW_TRY(open_headers(target, sources, env));
    HW_EACH (path, &sources->profiles) {
        hw_error *error = path == sources->profiles.at
                              ? hw_inputs_read_while_analysing(&inputs, target, *path)
                              : hw_inputs_read(&inputs, target, *path);
        HW_TRY(hw_inputs_retry(&inputs, target, *path, error));
    }
    return hw_feedback_make(&loaded->feedback, target, &inputs);
}

hw_error *hw_load_original(struct hw_target *target, const struct hw_sources *sources,
                           const struct hw_env *env)
{
    HW_SCOPED(hw_earlier_close) struct hw_earlier_output earlier = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf original = {0};
    HW_TRY(hw_earlier_open(&earlier, sources->binary));
    if (!earlier.binary)
        return hw_load_target(target, sources, env);
    HW_TRY(hw_earlier_find_input(&earlier, NULL, sources->options.symfs, &original));
    struct hw_load_options options = sources->options;
    options.given_output = sources->binary;
    return hw_target_open(target, hw_buf_text(&original), &options, env);
}

hw_error *hw_load_exactly(struct hw_loaded *loaded, const struct hw_sources *sources,
                          const struct hw_env *env)
{
    HW_SCOPED(hw_earlier_close) struct hw_earlier_output earlier = {0};
    hw_error_free(hw_earlier_open(&earlier, sources->binary));
    if (!earlier.provenance.has_inlined_calls)
        return hw_load(loaded, sources, env);
    struct hw_sources plain = *sources;
    plain.options.binary.debug_file = NULL; // it is the output's
    HW_AUTO(hw_error_free) hw_error *error = hw_load_original(&loaded->target, &plain, env);
    if (error && !loaded->target.binary) {
        hw_warn(env, "%s has inlined calls, which are counted only if its original, %s, is at hand",
                sources->binary, earlier.provenance.path);
        return hw_load(loaded, sources, env);
    }
    HW_TRY(HW_TAKE(error));
    HW_SCOPED(hw_inputs_free) struct hw_inputs inputs = {0};
    HW_EACH (path, &sources->profiles)
        HW_TRY(hw_inputs_open_any_round(&inputs, &loaded->target, *path));
    return hw_feedback_make(&loaded->feedback, &loaded->target, &inputs);
}

// Of the options, only those about the profile hold for the old binary too.
hw_error *hw_load_remapped(struct hw_feedback *feedback, struct hw_target *target,
                           const struct hw_sources *sources, struct hw_remap_stats *stats)
{
    const struct hw_sources own = {
        .binary = sources->old_binary,
        .profiles = sources->profiles,
        .options = {.binary.debug_file = sources->old_debug_file,
                    .symfs = sources->options.symfs,
                    .replaced_output = sources->options.replaced_output,
                    .perf = sources->options.perf,
                    .attribute = sources->options.attribute,
                    .allow_empty = sources->options.allow_empty},
    };
    HW_SCOPED(hw_loaded_free) struct hw_loaded old = {0};
    HW_TRY(hw_load(&old, &own, target->env));
    return hw_feedback_remap(feedback, target, &old.feedback, stats);
}

void hw_loaded_free(struct hw_loaded *loaded)
{
    hw_feedback_free(&loaded->feedback);
    hw_target_close(&loaded->target);
}
