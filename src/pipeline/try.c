#include "pipeline/try.h"

#include "measure/runner.h"
#include "overlay/writer.h"
#include "pipeline/page.h"
#include "pipeline/record.h"
#include "record/hardware.h"

#include <math.h>

// Nobody waits for the answers of a command that is being tried, so a short one is sampled far more
// densely than a service would be, and then several times.
enum { WANTED_BURSTS = 2000, DENSEST_RATE = 1000, MOST_RECORDINGS = 30 };
static const double REPEAT_SECONDS = 5; // of the command's own time, beyond the first recording

struct trial {
    const struct hw_try_request *request;
    struct hw_tried *tried;
    struct hw_contender installed;
    struct hw_runner runner;
    struct hw_overlay_writer *writer;
    const char *workspace, *overlay; // the one is in the other
    struct hw_sources recordings;
    struct hw_arena arena;
};

static void close_trial(struct trial *trial)
{
    hw_runner_close(&trial->runner);
    hw_overlay_writer_close(trial->writer);
    hw_sources_free(&trial->recordings);
    hw_arena_free(&trial->arena);
}

static hw_error *begin_step(const struct trial *trial, enum hw_try_step step)
{
    HW_TRY(hw_interrupts_check(trial->runner.interrupts));
    if (trial->request->announce)
        trial->request->announce(trial->runner.env->user, step, trial->tried);
    return NULL;
}

// Finds out early if the command fails, varies or is too short.
static hw_error *rehearse(struct trial *trial)
{
    enum { LEAST_RUNS = 2, MOST_RUNS = 10 };
    HW_TRY(begin_step(trial, HW_TRY_REHEARSE));
    struct hw_tried *tried = trial->tried;
    const struct hw_timed_run *run = trial->runner.run;
    tried->seconds = tried->cpu_seconds = INFINITY;
    for (unsigned i = 0; i < LEAST_RUNS || (i < MOST_RUNS && i * tried->seconds < 0.1); i++) {
        HW_TRY(hw_runner_run(&trial->runner, 0, &(double){0}));
        tried->seconds = fmin(tried->seconds, run->seconds);
        tried->cpu_seconds = fmin(tried->cpu_seconds, run->user_seconds + run->system_seconds);
    }
    return hw_runner_check_length(&trial->runner, tried->seconds);
}

struct recorder {
    struct hw_record_options options;
    const struct hw_env *env;
};

static hw_error *run_recorder(const void *context, const int streams[3], int *wait_status)
{
    struct recorder recorder = *(const struct recorder *)context;
    struct hw_record_outcome outcome = {0};
    recorder.options.streams = streams;
    HW_TRY(hw_record_program(&recorder.options, recorder.env, &outcome));
    *wait_status = outcome.wait_status;
    return NULL;
}

static hw_error *record(struct trial *trial)
{
    struct hw_tried *tried = trial->tried;
    const struct hw_env *env = trial->runner.env;
    double rate = fmin(WANTED_BURSTS / tried->cpu_seconds, DENSEST_RATE);
    double wanted =
        fmin(WANTED_BURSTS / rate / tried->cpu_seconds, REPEAT_SECONDS / tried->seconds);
    tried->recordings = (unsigned)fmin(fmax(round(wanted), 1), MOST_RECORDINGS);
    HW_TRY(begin_step(trial, HW_TRY_RECORD));

    const struct hw_env silent = {0};
    struct recorder recorder = {
        .options = {
            .command = trial->installed.launch.command,
            .rate = rate > HW_MAX_PACED_RATE && !hw_has_branch_hardware() ? (unsigned)rate : 0,
            .is_quiet = true,
            .ignores_daemons = true,
        }};
    const struct hw_contender recorded = {"the command, as it was recorded,",
                                          {.runner = run_recorder, .context = &recorder}};
    for (unsigned i = 0; i < tried->recordings; i++) {
        hw_progress(env, "recording", i, tried->recordings);
        recorder.env = i ? &silent : env; // the warnings would be the same
        recorder.options.output =
            HW_NEED(hw_arena_printf(&trial->arena, "%s/%u.data", trial->workspace, i + 1));
        HW_TRY(hw_vec_push(&trial->recordings.profiles, recorder.options.output));
        HW_TRY(hw_runner_run_aside(&trial->runner, &recorded));
    }
    hw_stage_done(env, "record");
    return NULL;
}

static hw_error *optimize(struct trial *trial)
{
    HW_TRY(begin_step(trial, HW_TRY_OPTIMIZE));
    const struct hw_optimized_all *all = &trial->tried->optimized;
    HW_AUTO(hw_error_free)
    hw_error *error = hw_optimize_all(&trial->recordings, trial->overlay, true, trial->runner.env,
                                      &trial->tried->optimized);
    if (!error || error->kind == HW_ERR_SYSTEM || all->written)
        return HW_TAKE(error);
    if (all->samples) // the error would name the recordings, which are about to go
        return hw_fail(HW_ERR_MISMATCH,
                       "no verdict: the command runs no file that can be optimized");
    return hw_fail(HW_ERR_MISMATCH,
                   "no verdict: the command computes too little to be recorded; if it talks to a "
                   "server, it must start and stop that server itself");
}

// The recordings go with the workspace.
static hw_error *forget_profiles(const struct trial *trial)
{
    HW_SCOPED(hw_overlay_close) struct hw_overlay overlay = {0};
    HW_TRY(hw_overlay_open(&overlay, trial->overlay));
    overlay.profiles.count = 0;
    return hw_overlay_save_manifest(&overlay, overlay.dir);
}

static hw_error *compare(struct trial *trial)
{
    HW_TRY(begin_step(trial, HW_TRY_COMPARE));
    struct hw_compare_request request = trial->request->compare;
    request.dir = trial->overlay;
    return hw_compare(&request, trial->runner.interrupts, trial->runner.env, &trial->tried->race);
}

hw_error *hw_try(const struct hw_try_request *request, const struct hw_interrupts *interrupts,
                 const struct hw_env *env, struct hw_tried *tried)
{
    HW_SCOPED(close_trial)
    struct trial trial = {
        .request = request,
        .tried = tried,
        .installed = {"the command", {request->compare.command}},
        .runner = {&trial.installed, &request->compare.race, interrupts, env},
    };
    HW_TRY(hw_runner_open(&trial.runner));
    HW_TRY(hw_overlay_writer_begin(request->compare.dir, &trial.writer));
    HW_TRY(hw_overlay_writer_make_workspace(trial.writer, &trial.workspace));
    trial.overlay = HW_NEED(hw_arena_printf(&trial.arena, "%s/overlay", trial.workspace));

    HW_TRY(rehearse(&trial));
    HW_TRY(record(&trial));
    HW_TRY(optimize(&trial));
    HW_TRY(compare(&trial));
    HW_TRY(forget_profiles(&trial));
    const char *page = HW_NEED(hw_arena_printf(&trial.arena, "%s" HW_OVERLAY_PAGE, trial.overlay));
    HW_TRY(hw_page_save(page, &tried->optimized, &request->compare, &tried->race));
    return hw_overlay_writer_publish(trial.writer, trial.overlay);
}

void hw_tried_free(struct hw_tried *tried)
{
    hw_optimized_all_free(&tried->optimized);
    hw_race_result_free(&tried->race);
}
