// Two commands, run in turns until it is clear which is faster, or the time is up.
//
// A batch drops the files that differ from the page cache (cache.h), warms both commands up, and
// then times a round of four runs, or several. stats.h orders the runs and judges the batches.
#pragma once

#include "base/env.h"
#include "measure/cache.h"
#include "measure/launch.h"
#include "measure/stats.h"

enum hw_metric { HW_WALL_TIME, HW_CPU_TIME, HW_THROUGHPUT, HW_LATENCY };

// Zero means the default.
struct hw_race_options {
    enum hw_metric metric;
    const char *pattern; // finds the throughput or the latency: see figure.h
    const char *prepare; // a shell command that comes before each run, untimed
    struct hw_goal goal;
    double seconds;  // after which no batch begins, once there are HW_LEAST_BATCHES
    unsigned warmup; // further runs of each command before the first batch
    bool ignores_output, ignores_failure, allows_short;
};

struct hw_contender {
    const char *name; // for messages
    struct hw_launch launch;
};

// A zeroed one is empty.
struct hw_race_result {
    struct hw_estimate speedup; // of the second over the first
    size_t batches;
    double seconds;
    bool checked_output;
    struct hw_side {
        hw_real_vec values;                  // of the metric, for each timed run, in their order
        double median, least, most;          // of these
        double user_seconds, system_seconds; // of a run, on average
    } sides[2];
};

// Fails, and so gives no verdict, if a command fails, prints something new each time or is too
// short, and if the two differ in their output or exit status.
hw_error *hw_race(const struct hw_contender contenders[2], const struct hw_race_options *options,
                  struct hw_cached *cached, const struct hw_interrupts *interrupts,
                  const struct hw_env *env, struct hw_race_result *result);

void hw_race_result_free(struct hw_race_result *result);
