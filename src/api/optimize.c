// The public optimizer: for a job, for a binary and its profiles, and for a whole recording.
#include "api/job.h"
#include "api/options.h"
#include "pipeline/optimize_all.h"

// One call's options, in the terms of the pipeline.
struct call {
    struct hotweld_optimize_opts opts;
    struct hw_env env;
    struct hw_sources sources;
};

static hw_error *begin(struct call *call, const struct hotweld_optimize_opts *opts,
                       uint64_t known_flags, const char *const *profiles, size_t count)
{
    struct hotweld_optimize_opts *own = &call->opts;
    HW_TRY(hw_opts_copy(own, opts, known_flags | HOTWELD_OPTIMIZE_NO_HUGE_PAGES));
    call->env = (struct hw_env){hw_choose_threads(own->threads), own->user, own->warn};
    call->sources = (struct hw_sources){
        .profiles = {(const char **)profiles, count},
        .old_binary = own->old_binary,
        .options = {.binary.debug_file = own->debug_file,
                    .cfg.skip_funcs = own->skip_funcs,
                    .perf.pid = own->pid,
                    .symfs = own->symfs,
                    .keeps_small_pages = own->flags & HOTWELD_OPTIMIZE_NO_HUGE_PAGES},
    };
    return count ? NULL : hw_fail(HW_ERR_USAGE, "there is no profile to optimize by");
}

static void tell(const struct hotweld_optimize_opts *opts, const struct hw_file_outcome *file)
{
    const struct hw_rewrite_summary *summary = &file->summary;
    const struct hotweld_outcome outcome = {
        .path = file->path,
        .refusal = file->refusal,
        .share = file->percent / 100,
        .hot_bytes = file->hot_size,
        .moved_functions = summary->by_skip[HW_SKIP_NONE].func_count,
        .taken_branches_before = summary->before.of[HW_DYNO_TAKEN],
        .taken_branches_after = summary->after.of[HW_DYNO_TAKEN],
    };
    if (opts->outcome)
        opts->outcome(opts->user, &outcome);
}

hw_error *hotweld_optimize(const char *binary, const char *const *profiles, size_t count,
                           const struct hotweld_optimize_opts *opts, const char *path)
{
    struct call call;
    HW_TRY(begin(&call, opts, HOTWELD_OPTIMIZE_FUNCTION_ORDER, profiles, count));
    call.sources.binary = binary;
    const struct hw_optimize_request request = {call.sources, path,
                                                call.opts.flags & HOTWELD_OPTIMIZE_FUNCTION_ORDER};
    HW_SCOPED(hw_optimized_free) struct hw_optimized result = {0};
    HW_TRY(hw_optimize(&request, &call.env, &result));
    tell(&call.opts, &(struct hw_file_outcome){binary, 100, .summary = result.summary,
                                               .hot_size = result.rewritten.hot_size});
    return NULL;
}

hw_error *hotweld_optimize_all(const char *const *profiles, size_t count,
                               const struct hotweld_optimize_opts *opts, const char *dir)
{
    struct call call;
    HW_TRY(begin(&call, opts, 0, profiles, count));
    if (call.opts.debug_file || call.opts.old_binary)
        return hw_fail(HW_ERR_USAGE, "%s: a debug file or an old binary is for one file", __func__);
    HW_SCOPED(hw_optimized_all_free) struct hw_optimized_all result = {0};
    hw_error *error = hw_optimize_all(&call.sources, dir, false, &call.env, &result);
    if (!error || error->kind == HW_ERR_MISMATCH)
        HW_EACH (file, &result.files)
            tell(&call.opts, file);
    return error;
}

hw_error *hotweld_job_optimize(struct hotweld_job *job, const char *path)
{
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_WRITING, __func__));
    HW_TRY(hw_handle_check_output(&job->handle, path));
    HW_TRY(hw_check_rewritable(job->target.binary));
    HW_SCOPED(hw_optimized_free) struct hw_optimized result = {0};
    HW_TRY(hw_handle_fail_on(&job->handle, hw_optimize_plan_by(&job->feedback, &result)));
    return hw_optimize_save(&job->target, path, &result);
}
