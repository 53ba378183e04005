// How much faster one command is than another, from a series of batches of runs.
//
// Each batch gives the logarithm of a ratio. The order of its runs is drawn at random, so for two
// equal commands that number is as likely to be x as -x, however skewed the times are and however
// the machine drifts. The estimate is the trimmed mean of these numbers, and its interval is
// Tukey and McLaughlin's, from Student's t.
//
// Looking after each batch and stopping at the first clear answer would find a difference between
// any two commands sooner or later. So the looks share a budget of risk: 1% for all the early ones
// together, and 3% for the last. The interval that is given therefore holds more than 95% of the
// time, whenever the series stops.
#pragma once

#include "base/vec.h"

enum { HW_LEAST_BATCHES = 4 };

typedef HW_VEC(double) hw_real_vec;

// The order of the runs. Each round is A B B A or B A A B, which cancels a steady drift. Of every
// two rounds, one is of each kind, which cancels what the first run of a round may lose.
struct hw_turns {
    size_t taken;
    unsigned leader;
};

// The side, 0 or 1, whose turn it is. `coin` is a random bit.
static inline unsigned hw_next_turn(struct hw_turns *turns, unsigned coin)
{
    if (turns->taken % 8 == 0)
        turns->leader = coin;
    return turns->leader ^ __builtin_parity(turns->taken++ % 8);
}

// What counts as a clear answer.
struct hw_goal {
    double precision; // the interval is within this share of the ratio; 0: 1%, or a large effect
    double threshold; // a ratio that the interval must lie to one side of; or 0
};

struct hw_estimate {
    double ratio, low, high;
    bool is_clear; // no more batches are needed
};

// These two sort `values`, of which there is at least one.
double hw_median(hw_real_vec *values);
double hw_trimmed_mean(hw_real_vec *values);

// Sorts `logs`. A clear answer is final. Otherwise `is_last` asks for the best one there is, which
// takes HW_LEAST_BATCHES.
struct hw_estimate hw_estimate(hw_real_vec *logs, struct hw_goal goal, bool is_last);

// The size that Student's t exceeds, to either side, with the chance `risk`.
double hw_student_limit(double risk, size_t freedom);
