// SPE records name a thread, or only a CPU. The schedule knows the process behind either.
#pragma once

#include "trace/perf/file/events.h"

struct hw_schedule {
    struct hw_map threads; // from a thread's id to its process's
    struct hw_map cpus;    // from a CPU's number to its index in `turns`
    HW_VEC(struct hw_turns) turns;
};

hw_error *hw_schedule_thread(struct hw_schedule *schedule, uint32_t tid, uint32_t pid);
// From `time` on, `pid` runs on `cpu`. The calls for one CPU come in time order.
hw_error *hw_schedule_switch(struct hw_schedule *schedule, uint32_t cpu, uint64_t time,
                             uint32_t pid);
// The process of a sample, or HW_NONE.
uint32_t hw_schedule_process(const struct hw_schedule *schedule, const struct hw_sample *sample);
void hw_schedule_free(struct hw_schedule *schedule);
