#include "record/pace.h"

#include <math.h>

static const double USUAL_SLOWDOWN = 0.05, LOW_YIELD_SLOWDOWN = 0.11, THIN_SLOWDOWN = 0.13;
static const double WANTED_YIELD = 150000 / 1e9; // branches in a nanosecond

enum {
    // Means are over this many bursts. If the rate followed the cost closely, a phase of the
    // program whose bursts are cheap would get more of them, and so count for more.
    MEMORY = 256,
    FIRST_COST = 1000000, // a guess
    // A cost counts for at most this many times the mean. A higher one was a stall of the machine,
    // and should not leave the rest of the recording empty.
    OUTLIER = 3,
};

void hw_pace_init(struct hw_pace *pace, uint64_t period, bool is_fixed)
{
    *pace = (struct hw_pace){.period = (int64_t)period,
                             .is_fixed = is_fixed,
                             .interval = (int64_t)period,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .mean_cost = FIRST_COST};
}

// The credit that it takes to have a burst is random, or else two threads that tick in turns could
// see every burst go to the same one.
uint64_t hw_pace_tick(struct hw_pace *pace)
{
    int64_t interval = pace->interval, time = pace->time_since_burst + pace->period;
    pace->credit += pace->period;
    bool is_due = pace->credit > rand_r(&pace->seed) % interval;
    pace->credit -= is_due * interval;
    pace->time_since_burst = is_due ? 0 : time;
    return is_due ? time : 0;
}

static void update_means(struct hw_pace *pace, double cost, double yield)
{
    pace->bursts++;
    double weight = 1.0 / (double)HW_MIN(pace->bursts, MEMORY);
    pace->mean_cost += weight * (HW_MIN(cost, OUTLIER * pace->mean_cost) - pace->mean_cost);
    pace->mean_yield += weight * (yield - pace->mean_yield);
}

static double best_interval(const struct hw_pace *pace, bool is_thin)
{
    double cost = pace->mean_cost;
    if (is_thin)
        return cost / THIN_SLOWDOWN;
    double wanted = pace->mean_yield / WANTED_YIELD;
    return fmin(fmax(wanted, cost / LOW_YIELD_SLOWDOWN), cost / USUAL_SLOWDOWN);
}

void hw_pace_note_burst(struct hw_pace *pace, uint64_t held, size_t branches, bool is_thin)
{
    if (pace->is_fixed)
        return;
    pthread_mutex_lock(&pace->lock);
    update_means(pace, (double)(held + HW_STOP_COST), (double)branches);
    pace->interval = HW_MAX((int64_t)best_interval(pace, is_thin), pace->period);
    pthread_mutex_unlock(&pace->lock);
}
