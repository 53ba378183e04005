// Which ticks lead to a burst, when the user has named no rate.
//
// Bursts come as often as their cost allows, so the slow-down is about the same whatever the
// program and the machine. It is twice as large while the recording is sparse: at its start, and
// for as long as coverage.h says.
#pragma once

#include "base/util.h"

#include <pthread.h>

// What a burst costs besides its emulation, in a virtual machine: interrupts, wake-ups and
// refilling the program's caches; and two more stops for each system call.
enum { HW_STOP_COST = 500000, HW_SYSCALL_COST = 50000 };

// Times are nanoseconds in user code.
struct hw_pace {
    int64_t period;           // of the ticks
    bool is_fixed;            // every tick leads to a burst
    _Atomic int64_t interval; // between bursts on average, if no time were spent in the kernel
    int64_t credit, time_since_burst, time;
    double cpu_per_user; // how many times as much CPU time there is in all
    unsigned seed;
    _Atomic unsigned owed; // bursts that were due and did not happen

    pthread_mutex_t lock; // of the rest
    double mean_cost;     // of recent bursts
    uint64_t bursts;
};

void hw_pace_init(struct hw_pace *pace, uint64_t period, bool is_fixed);

// Returns the time that a burst at this tick stands for, or 0 if there is to be none. Only one
// thread may call this and the next.
uint64_t hw_pace_tick(struct hw_pace *pace);

// Tells of all the CPU time so far. A server that is mostly in the kernel can afford more bursts
// for each second in user code.
void hw_pace_note_time(struct hw_pace *pace, uint64_t cpu_time);

// Tells of a tick that was due and led to no burst, so that a later one makes up for it. Any thread
// may call this.
void hw_pace_note_miss(struct hw_pace *pace);

// Tells of a burst that has held its thread for `held`. Any thread may call this.
void hw_pace_note_burst(struct hw_pace *pace, uint64_t held, bool is_sparse);
