// Arm's Statistical Profiling Extension, which writes its samples to the AUX area as packets.
#pragma once

#include "trace/perf/file/events.h"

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
