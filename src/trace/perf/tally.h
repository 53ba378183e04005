// Counts of distinct traces, sampled places and memory events. Each thread has a tally of its own.
#pragma once

#include "trace/perf/spaces.h"

// A key of three numbers and its count. What the numbers are depends on the table.
struct hw_count {
    uint64_t a, b, c;
    uint64_t count; // 0 in a free slot
};

struct hw_count_table {
    struct hw_count *slots;
    size_t used, capacity;
};

// Marks in the spare bits of a trace's branch.
#define HW_MARK_MISPREDICTED ((uint64_t)1 << 63)
#define HW_MARK_NEWEST_TWO ((uint64_t)1 << 62)
#define HW_MARK_THIRD_NEWEST ((uint64_t)1 << 61)
#define HW_MARKS (HW_MARK_MISPREDICTED | HW_MARK_NEWEST_TWO | HW_MARK_THIRD_NEWEST)

// The source of a branch-stack entry of which only the target is known, and also its place.
#define HW_UNKNOWN_SOURCE ((uint64_t)1)

// The distance of data that cannot be in the same object as the instruction.
#define HW_FAR_AWAY INT32_MIN

struct hw_tally {
    struct hw_count_table traces; // the places of branch, from and to, or HW_ABSENT as the last
    struct hw_count_table places; // place, event
    struct hw_count_table memory; // place, event << 32 | distance to the data, its address or 0
};

struct hw_tally_options {
    bool plain_samples;
    bool keep_kernel_entries;
    bool mark_newest;
    bool keep_data_addresses;
    uint32_t data_reach; // the greatest distance that is not HW_FAR_AWAY; 0 ignores memory events
};

// Counts the samples that have a space.
hw_error *hw_tally_samples(struct hw_tally *tally, const struct hw_tally_options *options,
                           const struct hw_sample *samples, size_t count);

// Moves the counts of `donor` to `tally`.
hw_error *hw_tally_adopt(struct hw_tally *tally, struct hw_tally *donor);
void hw_tally_free(struct hw_tally *tally);

#define HW_EACH_COUNT(slot, table)                                                                 \
    HW_EACH_OF (slot, (table)->slots, (table)->capacity)                                           \
        if (slot->count)
