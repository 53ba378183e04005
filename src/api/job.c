// The public job: opening, reading files, attributing, remapping and writing.
#include "api/job.h"

#include "api/options.h"
#include "pipeline/steps/earlier.h"
#include "pipeline/steps/save.h"

HW_DEFINE_AUTO(hotweld_job_close)

hw_error *hotweld_job_open(const char *path, const struct hotweld_job_opts *opts,
                           struct hotweld_job **job)
{
    struct hotweld_job_opts own;
    HW_TRY(hw_opts_copy(&own, opts,
                        HOTWELD_JOB_PLAIN_SAMPLES | HOTWELD_JOB_IGNORE_BUILD_ID |
                            HOTWELD_JOB_ALLOW_EMPTY));
    HW_AUTO(hotweld_job_close) struct hotweld_job *opened = HW_NEED(calloc(1, sizeof *opened));
    struct hw_handle *handle = &opened->handle;
    handle->env = (struct hw_env){
        .threads = hw_choose_threads(own.threads), .user = own.user, .warn = own.warn};
    HW_TRY(hw_handle_keep_path(handle, &path));
    if (own.debug_file)
        HW_TRY(hw_handle_keep_path(handle, &own.debug_file));
    if (own.skip_funcs)
        own.skip_funcs = HW_NEED(hw_arena_printf(&handle->paths.arena, "%s", own.skip_funcs));
    const struct hw_load_options options = {
        .cfg.skip_funcs = own.skip_funcs,
        .binary.debug_file = own.debug_file,
        .perf = {.pid = own.pid, .ignore_build_id = own.flags & HOTWELD_JOB_IGNORE_BUILD_ID},
        .attribute.plain_samples = own.flags & HOTWELD_JOB_PLAIN_SAMPLES,
        .allow_empty = own.flags & HOTWELD_JOB_ALLOW_EMPTY,
    };
    HW_TRY(hw_target_open(&opened->target, path, &options, &handle->env));
    *job = HW_TAKE(opened);
    return NULL;
}

void hotweld_job_close(struct hotweld_job *job)
{
    if (!job)
        return;
    hw_traces_free(&job->collected);
    hw_feedback_free(&job->feedback);
    hw_inputs_free(&job->inputs);
    hw_target_close(&job->target);
    hw_strings_free(&job->handle.paths);
    free(job);
}

hw_error *hotweld_job_read(struct hotweld_job *job, const char *path)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_READING, __func__));
    return hw_handle_fail_on(
        &job->handle, hw_handle_keep_path(&job->handle, &path)
                          ?: hw_inputs_retry(&job->inputs, &job->target, path,
                                             hw_inputs_read(&job->inputs, &job->target, path)));
}

hw_error *hotweld_job_read_memory(struct hotweld_job *job, const char *name, const void *data,
                                  size_t size)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_READING, __func__));
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    return hw_handle_fail_on(&job->handle,
                             hw_input_from_memory(name, data, size, &input)
                                 ?: hw_inputs_read_from(&job->inputs, &job->target, input));
}

static hw_error *attribute(struct hotweld_job *job)
{
    if (hw_job_has_collected(job))
        HW_TRY(hw_inputs_add_traces(&job->inputs, &job->target, "what was added from memory",
                                    &job->collected));
    return hw_feedback_make(&job->feedback, &job->target, &job->inputs);
}

hw_error *hotweld_job_attribute(struct hotweld_job *job)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_READING, __func__));
    job->handle.stage = HW_HANDLE_WRITING;
    return hw_handle_fail_on(&job->handle, attribute(job));
}

// The inputs of the old job must not be replaced either.
static hw_error *keep_paths_of(struct hw_handle *handle, const struct hw_handle *old)
{
    HW_EACH (input, &old->paths.items) {
        const char *path = input->text;
        HW_TRY(hw_handle_keep_path(handle, &path));
    }
    return NULL;
}

hw_error *hotweld_job_remap(struct hotweld_job *job, struct hotweld_job *old)
{
    HW_TRY(hw_handle_expect(&(old ? old : job)->handle, HW_HANDLE_WRITING, __func__));
    if (old) {
        HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_READING, __func__));
        if (job->inputs.name || hw_job_has_collected(job))
            return hw_fail(HW_ERR_USAGE, "%s: the new job has inputs of its own", __func__);
        HW_TRY(keep_paths_of(&job->handle, &old->handle));
    } else if (!hw_may_be_stale(&job->feedback)) {
        return hw_fail(HW_ERR_USAGE, "%s: without an old job, only fdata or YAML can be remapped",
                       __func__);
    }
    job->handle.stage = HW_HANDLE_WRITING;
    struct hw_remap_stats stats;
    hw_error *error = old ? hw_feedback_remap(&job->feedback, &job->target, &old->feedback, &stats)
                          : hw_feedback_refresh(&job->feedback, &stats);
    return hw_handle_fail_on(&job->handle, old ? hw_handle_fail_on(&old->handle, error) : error);
}

static hw_error *check_fresh(struct hotweld_job *job)
{
    if (!job->is_fresh)
        HW_TRY(hw_handle_fail_on(&job->handle, hw_feedback_check_fresh(&job->feedback)));
    job->is_fresh = true;
    return NULL;
}

hw_error *hotweld_job_infer(struct hotweld_job *job)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_WRITING, __func__));
    HW_TRY(check_fresh(job));
    return hw_handle_fail_on(&job->handle,
                             hw_feedback_infer(&job->feedback, &(struct hw_infer_stats){0}));
}

static hw_error *format(struct hotweld_job *job, const struct hotweld_write_opts *opts,
                        struct hw_buf *text)
{
    static const enum hw_format formats[] = {
        [HOTWELD_FORMAT_FDATA] = HW_FORMAT_FDATA,   [HOTWELD_FORMAT_YAML] = HW_FORMAT_YAML,
        [HOTWELD_FORMAT_PREAGG] = HW_FORMAT_PREAGG, [HOTWELD_FORMAT_LLVM] = HW_FORMAT_LLVM,
        [HOTWELD_FORMAT_GCC] = HW_FORMAT_GCC,       [HOTWELD_FORMAT_PPROF] = HW_FORMAT_PPROF,
    };
    struct hotweld_write_opts own;
    HW_TRY(hw_opts_copy(
        &own, opts, HOTWELD_WRITE_DFS_ORDER | HOTWELD_WRITE_PROBES | HOTWELD_WRITE_BITMASK_PROBES));
    if (own.format >= HW_COUNT(formats))
        return hw_fail(HW_ERR_USAGE, "there is no format %" PRIu32, own.format);
    const struct hw_write_options options = {
        .format = formats[own.format],
        .gcov_version = own.gcov_version,
        .yaml.dfs_order = own.flags & HOTWELD_WRITE_DFS_ORDER,
        .yaml.with_probes = own.flags & HOTWELD_WRITE_PROBES,
        .probe_encoding =
            own.flags & HOTWELD_WRITE_BITMASK_PROBES ? HW_PROBES_BITMASK : HW_PROBES_LLVM22,
    };
    HW_TRY(check_fresh(job));
    hw_error *error = hw_feedback_write(&job->feedback, &options, text);
    return error && error->kind == HW_ERR_USAGE ? error : hw_handle_fail_on(&job->handle, error);
}

hw_error *hotweld_job_write(struct hotweld_job *job, const struct hotweld_write_opts *opts,
                            const char *path)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_WRITING, __func__));
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(format(job, opts, &text));
    return hw_handle_save(&job->handle, path, &text);
}

hw_error *hotweld_job_write_memory(struct hotweld_job *job, const struct hotweld_write_opts *opts,
                                   char **text, size_t *size)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_WRITING, __func__));
    HW_SCOPED(hw_buf_free) struct hw_buf buf = {0};
    HW_TRY(format(job, opts, &buf));
    return hw_give_to_caller(&buf, text, size);
}
