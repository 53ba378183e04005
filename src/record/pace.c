#include "record/pace.h"

static const double USUAL_SLOWDOWN = 0.05, SPARSE_SLOWDOWN = 0.10;

enum {
    // Means are over this many bursts. If the rate followed the cost closely, a phase of the
    // program whose bursts are cheap would get more of them, and so count for more.
    MEMORY = 256,
    FIRST_COST = 1000000, // a guess
    // A cost counts for at most this many times the mean. A higher one was a stall of the machine,
    // and should not leave the rest of the recording empty.
    OUTLIER = 3,
    MOST_CPU_PER_USER = 4, // the kernel's time may be that of other threads
    MOST_OWED = 16,
    FEW_BURSTS = 24, // with fewer, whole phases of even a small program may be missed
};

void hw_pace_init(struct hw_pace *pace, uint64_t period, bool is_fixed)
{
    *pace = (struct hw_pace){.period = (int64_t)period,
                             .is_fixed = is_fixed,
                             .interval = (int64_t)period,
                             .cpu_per_user = 1,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .mean_cost = FIRST_COST};
}

// The credit that it takes to have a burst is random, or else two threads that tick in turns could
// see every burst go to the same one.
uint64_t hw_pace_tick(struct hw_pace *pace)
{
    int64_t interval = HW_MAX((int64_t)((double)pace->interval / pace->cpu_per_user), pace->period);
    int64_t time = pace->time_since_burst + pace->period;
    pace->time += pace->period;
    pace->credit += pace->period;
    bool is_due = pace->credit > rand_r(&pace->seed) % interval;
    pace->credit -= is_due * interval;
    if (!is_due && pace->owed) {
        pace->owed--;
        is_due = true;
    }
    pace->time_since_burst = is_due ? 0 : time;
    return is_due ? time : 0;
}

void hw_pace_note_miss(struct hw_pace *pace)
{
    if (pace->owed < MOST_OWED)
        pace->owed++;
}

void hw_pace_note_time(struct hw_pace *pace, uint64_t cpu_time)
{
    double ratio = (double)cpu_time / (double)(pace->time + pace->period);
    pace->cpu_per_user = HW_MIN(HW_MAX(ratio, 1), MOST_CPU_PER_USER);
}

void hw_pace_note_burst(struct hw_pace *pace, uint64_t held, bool is_sparse)
{
    if (pace->is_fixed)
        return;
    pthread_mutex_lock(&pace->lock);
    double cost = HW_MIN((double)(held + HW_STOP_COST), OUTLIER * pace->mean_cost);
    pace->bursts++;
    pace->mean_cost += (cost - pace->mean_cost) / (double)HW_MIN(pace->bursts, MEMORY);
    is_sparse |= pace->bursts < FEW_BURSTS;
    pace->interval = (int64_t)(pace->mean_cost / (is_sparse ? SPARSE_SLOWDOWN : USUAL_SLOWDOWN));
    pthread_mutex_unlock(&pace->lock);
}
