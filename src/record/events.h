// The kernel's software events. One on each CPU, inherited by new threads and children, ticks
// while they run user code, and reports their mappings, names, forks and exits. None of this is
// visible to the program, and it ends when the descriptors are closed.
#pragma once

#include "base/vec.h"

#include <linux/perf_event.h>
#include <sys/types.h>

// The body of a tick, and the end of every other record. The time is CLOCK_MONOTONIC's.
struct hw_stamp {
    uint32_t pid, tid;
    uint64_t time;
};

struct hw_ring {
    int fd, cpu; // `fd` polls as readable when a tick has arrived, or it is half full
    struct perf_event_mmap_page *control;
    uint64_t ticks;
};

struct hw_events {
    uint64_t period; // of the ticks, in nanoseconds
    HW_VEC(struct hw_ring) rings;
    HW_VEC(int) fds;
};

hw_error *hw_events_open(struct hw_events *events, uint64_t period);
void hw_events_close(struct hw_events *events);

// Follows a thread and those that it starts, from now or from its next exec. It may have ended.
hw_error *hw_events_follow(struct hw_events *events, pid_t tid, bool from_exec);

typedef hw_error *hw_record_handler(void *context, const struct perf_event_header *record);
hw_error *hw_events_drain(struct hw_events *events, hw_record_handler *handle, void *context);

// Sends a thread one signal when it has computed for `delay` more nanoseconds, and only at a moment
// when it runs user code. Returns a descriptor whose closing cancels that, or -1.
int hw_alarm_open(pid_t tid, int signal_number, uint64_t delay);

uint64_t hw_monotonic_time(void);
