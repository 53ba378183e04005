// The kernel's software events. One on each CPU, inherited by new threads and children, ticks
// while they run user code, and reports their mappings, names, forks and exits. None of this is
// visible to the program, and it ends when the descriptors are closed.
#pragma once

#include "base/vec.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sys/types.h>
#include <time.h>

struct hw_ring {
    int fd, cpu; // `fd` polls as readable when a tick has arrived, or it is half full
    struct perf_event_mmap_page *control;
    uint64_t ticks;
};

struct hw_ticker {
    uint64_t period;      // of the ticks, in nanoseconds
    uint64_t pruned_time; // the CPU time of events that have been closed
    HW_VEC(struct hw_ring) rings;
    HW_VEC(struct pollfd) events;
};

hw_error *hw_ticker_open(struct hw_ticker *ticker, uint64_t period);
void hw_ticker_close(struct hw_ticker *ticker);

// Follows a thread and those that it starts, from now or from its next exec. `*refusal` becomes
// ESRCH if it has ended, EACCES if it is not this user's to watch, and otherwise 0.
// Without `refusal`, those are errors.
hw_error *hw_ticker_follow(struct hw_ticker *ticker, pid_t tid, bool from_exec, int *refusal);

// Closes the events whose threads have ended, with all that they started. False if none is left.
bool hw_ticker_prune(struct hw_ticker *ticker);

// The nanoseconds that the followed threads have run, in the kernel too.
uint64_t hw_ticker_cpu_time(const struct hw_ticker *ticker);

// The body of a tick, and the end of every other record, is a struct hw_stamp by CLOCK_MONOTONIC.
typedef hw_error *hw_record_handler(void *context, const struct perf_event_header *record);
hw_error *hw_ticker_drain(struct hw_ticker *ticker, hw_record_handler *handle, void *context);

// Sends a thread one signal when it has computed for `delay` more nanoseconds, and only at a moment
// when it runs user code. Returns a descriptor whose closing cancels that, or -1.
int hw_alarm_open(pid_t tid, int signal_number, uint64_t delay, int least_fd);

// The nanoseconds that the threads of an alarm or another event have run, in the kernel too.
uint64_t hw_event_time(int fd);

uint64_t hw_time(clockid_t clock);
