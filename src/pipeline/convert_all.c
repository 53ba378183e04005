#include "base/output.h"
#include "base/remedy.h"
#include "pipeline/convert.h"
#include "pipeline/steps/recorded.h"

#include <errno.h>
#include <sys/stat.h>

struct batch {
    const struct hw_convert_request *request;
    const struct hw_env *env;
    hw_saved_fn *saved;
    struct hw_recorded recorded;
    struct hw_strings names; // of the profiles so far, without their suffixes
};

static void batch_free(struct batch *batch)
{
    hw_recorded_free(&batch->recorded);
    hw_strings_free(&batch->names);
}

// Objects of one name are told apart by a number, in the order of their shares.
static hw_error *choose_name(struct batch *batch, const char *recorded_path, const char **name)
{
    *name = basename(recorded_path);
    for (unsigned n = 2; hw_strings_find(&batch->names, *name, strlen(*name)) != HW_NONE; n++)
        *name = HW_NEED(hw_arena_printf(&batch->names.arena, "%s-%u", basename(recorded_path), n));
    return hw_strings_add(&batch->names, *name, strlen(*name), &(uint32_t){0});
}

// Turns `*path`, which is a directory or NULL, into that of a file in it.
static hw_error *name_output(struct batch *batch, const char **path, const char *name,
                             enum hw_format format)
{
    static const char *const suffixes[] = {
        [HW_FORMAT_FDATA] = "fdata", [HW_FORMAT_YAML] = "yaml", [HW_FORMAT_PREAGG] = "preagg",
        [HW_FORMAT_LLVM] = "prof",   [HW_FORMAT_GCC] = "afdo",  [HW_FORMAT_PPROF] = "pb.gz"};
    if (!*path)
        return NULL;
    HW_TRY(hw_output_check_path(*path));
    if (mkdir(*path, 0777) != 0 && errno != EEXIST)
        return hw_fail_errno("%s", *path);
    *path =
        HW_NEED(hw_arena_printf(&batch->names.arena, "%s/%s.%s", *path, name, suffixes[format]));
    return hw_check_output(&batch->request->sources, *path);
}

static hw_error *convert_file(struct batch *batch, uint32_t index)
{
    const struct hw_convert_request *request = batch->request;
    const struct hw_recorded_file *file = &batch->recorded.files.at[index];
    if (!file->path)
        return hw_fail_gone(file);
    const char *name;
    struct hw_profile_outputs outputs = request->outputs;
    HW_SCOPED(hw_loaded_free) struct hw_loaded loaded = {0};
    HW_SCOPED(hw_inputs_free) struct hw_inputs inputs = {0};

    HW_TRY(choose_name(batch, file->recorded_path, &name));
    HW_TRY(hw_target_open(&loaded.target, file->path, &request->sources.options, batch->env));
    HW_TRY(hw_recorded_extract(&batch->recorded, index, NULL, &loaded.target, &inputs));
    HW_TRY(hw_feedback_make(&loaded.feedback, &loaded.target, &inputs));
    if (request->infers)
        HW_TRY(hw_feedback_infer(&loaded.feedback, &(struct hw_infer_stats){0}));
    HW_TRY(name_output(batch, &outputs.path, name, outputs.options.format));
    HW_TRY(name_output(batch, &outputs.yaml_path, name, HW_FORMAT_YAML));
    HW_TRY(hw_feedback_save(&loaded.feedback, &outputs));
    batch->saved(batch->env->user, &loaded.feedback, &outputs);
    return NULL;
}

// One object that is gone, or does not fit its samples, is no reason to lose the others.
static hw_error *try_file(struct batch *batch, uint32_t index, size_t *written)
{
    const struct hw_recorded_file *file = &batch->recorded.files.at[index];
    HW_AUTO(hw_error_free) hw_error *error = convert_file(batch, index);
    *written += !error;
    if (!error || error->kind == HW_ERR_SYSTEM || error->kind == HW_ERR_USAGE)
        return HW_TAKE(error);
    hw_warn(batch->env, "no profile for %s, which has %.1f%% of the counts: %s",
            file->recorded_path, hw_percent(file->hits, batch->recorded.hits), error->message);
    hw_hint(batch->env, error->remedies & HW_REMEDY_SYMFS);
    return NULL;
}

hw_error *hw_convert_all(const struct hw_convert_request *request, const struct hw_env *env,
                         hw_saved_fn *saved)
{
    const struct hw_sources *sources = &request->sources;
    HW_SCOPED(batch_free) struct batch batch = {request, env, saved};
    HW_EACH (path, &sources->profiles) {
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        HW_TRY(hw_perf_open(*path, &input));
        HW_TRY(hw_recorded_read(&batch.recorded, *path, input, &sources->options, env));
    }
    size_t written = 0;
    for (uint32_t i = 0; i < batch.recorded.files.count; i++)
        HW_TRY(try_file(&batch, i, &written));
    if (written || sources->options.allow_empty)
        return NULL;
    return hw_fail(HW_ERR_MISMATCH, "%s gives no profile for any file on this machine",
                   sources->profiles.at[0]);
}
