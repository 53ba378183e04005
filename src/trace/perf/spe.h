// Arm's Statistical Profiling Extension, which writes its samples to the AUX area as packets.
#pragma once

#include "trace/perf/events.h"

// What the packets of one sampled instruction say. Addresses that they lack are 0.
struct hw_spe_record {
    uint64_t pc, target;
    uint64_t previous_target; // of the last taken branch before it
    uint64_t ticks;
    uint32_t context; // the thread's id, if the kernel keeps it in CONTEXTIDR; else 0
    bool is_branch, is_not_taken, is_mispredicted;
};

// Takes bytes in pieces of any size. A zeroed decoder is at the start of a record.
struct hw_spe_decoder {
    struct hw_spe_record record;
    uint8_t packet[10];
    uint8_t packet_size;
};

// Consumes bytes up to the end of the next record. False if they run out first.
bool hw_spe_next(struct hw_spe_decoder *decoder, struct hw_cursor *bytes,
                 struct hw_spe_record *record);

// Writes the branch stack that a record amounts to, and returns the number of its entries.
uint16_t hw_spe_entries(const struct hw_spe_record *record, uint64_t entries[static 6]);

// Turns ticks into the time of other records.
struct hw_clock {
    uint64_t shift, multiplier, zero;
    uint64_t epoch, mask; // of a counter that wraps around; else 0 and all ones
};
struct hw_clock hw_clock_parse(struct hw_cursor time_conv);
uint64_t hw_clock_time(const struct hw_clock *clock, uint64_t ticks);

// SPE records name a thread, or only a CPU. This knows the process behind either.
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
