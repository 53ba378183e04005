// Runs the contenders of a race, and checks that they do the same work every time.
#pragma once

#include "measure/figure.h"
#include "measure/race.h"

struct hw_runner {
    const struct hw_contender *contenders;
    const struct hw_race_options *options;
    const struct hw_interrupts *interrupts;
    const struct hw_env *env;

    struct hw_figure figure;
    struct hw_timed_run *run;      // the latest
    struct hw_timed_run *expected; // the first, which must be of the first contender
    bool has_expected, has_warned, checks_output, checks_errors;
};

// Takes a runner of which the first four fields are set.
hw_error *hw_runner_open(struct hw_runner *runner);
void hw_runner_close(struct hw_runner *runner);

// Runs one contender, and gives its value of the metric, which is above 0.
hw_error *hw_runner_run(struct hw_runner *runner, unsigned side, double *value);

// Runs something else with the same preparation, and checks only that it succeeds.
hw_error *hw_runner_run_aside(struct hw_runner *runner, const struct hw_contender *other);

// Fails if `seconds`, the best time of the slower contender, is too short to measure.
hw_error *hw_runner_check_length(const struct hw_runner *runner, double seconds);
