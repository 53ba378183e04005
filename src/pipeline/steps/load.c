#include "pipeline/steps/load.h"

#include "base/output.h"
#include "base/remedy.h"
#include "pipeline/steps/earlier.h"
#include "trace/perf/binary/locate.h"

#include <sys/stat.h>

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

static hw_error *read_own_round(struct hw_inputs *inputs, struct hw_target *target,
                                const hw_path_vec *profiles)
{
    HW_TRY(hw_inputs_read_while_analysing(inputs, target, profiles->at[0]));
    HW_EACH_OF (profile, profiles->at + 1, profiles->count - 1)
        HW_TRY(hw_inputs_read(inputs, target, *profile));
    return NULL;
}

static hw_error *read_any_round(struct hw_inputs *inputs, const struct hw_target *target,
                                const hw_path_vec *profiles)
{
    hw_inputs_free(inputs);
    HW_EACH (path, profiles) {
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        HW_TRY(hw_perf_open(*path, &input));
        HW_TRY(hw_inputs_read_any_round(inputs, target, *path, input));
    }
    return NULL;
}

static bool can_be_read_again(const hw_path_vec *profiles)
{
    struct stat status;
    HW_EACH (path, profiles)
        if (stat(*path, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
            return false;
    return true;
}

// Counting one object alone is faster, so the others are looked at only if the binary did not run.
hw_error *hw_load(struct hw_loaded *loaded, const struct hw_sources *sources,
                  const struct hw_env *env)
{
    HW_SCOPED(hw_inputs_free) struct hw_inputs inputs = {0};
    HW_TRY(open_headers(&loaded->target, sources, env));
    hw_error *error = read_own_round(&inputs, &loaded->target, &sources->profiles);
    if (error && error->remedies & HW_REMEDY_OLD_BINARY && can_be_read_again(&sources->profiles)) {
        hw_error_free(error);
        error = read_any_round(&inputs, &loaded->target, &sources->profiles);
    }
    return error ?: hw_feedback_make(&loaded->feedback, &loaded->target, &inputs);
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
