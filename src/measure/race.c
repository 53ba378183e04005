#include "measure/race.h"

#include "measure/runner.h"

#include <math.h>
#include <stdio.h>
#include <sys/random.h>

enum { MOST_ROUNDS = 25 }; // in a batch

static const double USUAL_SECONDS = 60;
static const double BATCH_SECONDS = 0.25; // short commands run several rounds for each warm-up

struct race {
    struct hw_runner runner;
    struct hw_cached *cached;
    struct hw_race_result *result;
    struct hw_turns turns;
    double started, limit;
    double fastest[2]; // the wall time of each side
    unsigned rounds;   // in a batch
    char label[96];    // of the progress
};

static unsigned toss(void)
{
    uint8_t random = 0;
    return getrandom(&random, 1, 0) == 1 && random % 2;
}

static hw_error *run(struct race *race, unsigned side, double *value)
{
    // Slow commands take longer than the limit.
    double least = fmin((double)(race->result->batches + 1) / (HW_LEAST_BATCHES + 1), 1);
    double done = fmin((hw_seconds() - race->started) / race->limit, least);
    hw_progress(race->runner.env, race->label, (uint64_t)(1000 * done), 1000);
    HW_TRY(hw_runner_run(&race->runner, side, value));
    race->fastest[side] = fmin(race->fastest[side], race->runner.run->seconds);
    return NULL;
}

static hw_error *warm_up(struct race *race, unsigned first)
{
    double unused;
    HW_TRY(run(race, first, &unused));
    return run(race, !first, &unused);
}

static hw_error *run_round(struct race *race, double *log_ratio)
{
    bool is_rate = race->runner.options->metric == HW_THROUGHPUT;
    *log_ratio = 0;
    for (unsigned turn = 0; turn < 4; turn++) {
        unsigned side = hw_next_turn(&race->turns, toss());
        struct hw_side *tally = &race->result->sides[side];
        double value;
        HW_TRY(run(race, side, &value));
        HW_TRY(hw_vec_push(&tally->values, value));
        tally->user_seconds += race->runner.run->user_seconds;
        tally->system_seconds += race->runner.run->system_seconds;
        *log_ratio += (side == is_rate ? 0.5 : -0.5) * log(value);
    }
    return NULL;
}

static hw_error *run_batch(struct race *race, double *log_ratio)
{
    if (race->cached->files.count && race->result->batches) {
        HW_TRY(hw_cached_drop(race->cached));
        HW_TRY(warm_up(race, toss()));
    }
    HW_SCOPED(hw_vec_free) hw_real_vec rounds = {0};
    HW_TRY(hw_vec_resize(&rounds, race->rounds));
    HW_EACH (round, &rounds)
        HW_TRY(run_round(race, round));
    *log_ratio = hw_trimmed_mean(&rounds);
    return NULL;
}

// A client's server was started elsewhere, so it runs the installed files on both sides.
static hw_error *check_use(struct race *race)
{
    const struct hw_overlay *overlay = race->runner.contenders[1].launch.overlay;
    HW_SCOPED(hw_buf_free) struct hw_buf list = {0};
    size_t unused = hw_cached_list_unused(race->cached, &list);
    if (unused && unused == overlay->files.count)
        return hw_fail(HW_ERR_MISMATCH,
                       "no verdict: the command uses none of the files that were optimized; if it "
                       "talks to a server, it must start and stop that server itself");
    if (unused)
        hw_warn(race->runner.env, "the command does not use %s", hw_buf_text(&list));
    return NULL;
}

static hw_error *begin(struct race *race)
{
    HW_TRY(hw_cached_drop(race->cached));
    hw_cached_watch(race->cached);
    for (unsigned i = 0; i <= race->runner.options->warmup; i++)
        HW_TRY(warm_up(race, 0));
    return check_use(race);
}

static hw_error *run_batches(struct race *race)
{
    const struct hw_race_options *options = race->runner.options;
    struct hw_race_result *result = race->result;
    HW_SCOPED(hw_vec_free) hw_real_vec logs = {0};
    for (bool is_last = false; !is_last && !result->speedup.is_clear;) {
        double round_seconds = 2 * (race->fastest[0] + race->fastest[1]), log_ratio;
        race->rounds = (unsigned)fmin(ceil(BATCH_SECONDS / round_seconds), MOST_ROUNDS);
        HW_TRY(run_batch(race, &log_ratio));
        HW_TRY(hw_runner_check_length(&race->runner, fmax(race->fastest[0], race->fastest[1])));
        HW_TRY(hw_vec_push(&logs, log_ratio));
        result->batches = logs.count;
        result->seconds = hw_seconds() - race->started;
        is_last = logs.count >= HW_LEAST_BATCHES && result->seconds >= race->limit;
        result->speedup = hw_estimate(&logs, options->goal, is_last);
        snprintf(race->label, sizeof race->label, "comparing, so far %.3f times as fast",
                 result->speedup.ratio);
    }
    return NULL;
}

static hw_error *summarize(struct hw_side *side)
{
    HW_SCOPED(hw_vec_free) hw_real_vec sorted = {0};
    HW_TRY(hw_vec_append(&sorted, side->values.at, side->values.count));
    side->median = hw_median(&sorted);
    side->least = sorted.at[0];
    side->most = *hw_vec_last(&sorted);
    side->user_seconds /= (double)sorted.count;
    side->system_seconds /= (double)sorted.count;
    return NULL;
}

static void close_race(struct race *race)
{
    hw_runner_close(&race->runner);
}

hw_error *hw_race(const struct hw_contender contenders[2], const struct hw_race_options *options,
                  struct hw_cached *cached, const struct hw_interrupts *interrupts,
                  const struct hw_env *env, struct hw_race_result *result)
{
    HW_SCOPED(close_race)
    struct race race = {
        .runner = {contenders, options, interrupts, env},
        .cached = cached,
        .result = result,
        .started = hw_seconds(),
        .limit = options->seconds ?: USUAL_SECONDS,
        .fastest = {INFINITY, INFINITY},
        .label = "warming up",
    };
    HW_TRY(hw_runner_open(&race.runner));
    HW_TRY(begin(&race));
    HW_TRY(run_batches(&race));
    hw_stage_done(env, "race");
    result->checked_output = race.runner.checks_output;
    HW_TRY(summarize(&result->sides[0]));
    return summarize(&result->sides[1]);
}

void hw_race_result_free(struct hw_race_result *result)
{
    hw_vec_free(&result->sides[0].values);
    hw_vec_free(&result->sides[1].values);
}
