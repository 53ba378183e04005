// What samples are counted as: traces, sampled flat addresses and memory events. Each thread has an
// aggregate.
#pragma once

#include "trace/perf/count/counter.h"
#include "trace/perf/maps/spaces.h"

// Marks on the branch of a trace, if they are asked for.
#define HW_MARK_NEWEST_TWO ((uint64_t)1 << 63)
#define HW_MARK_THIRD_NEWEST ((uint64_t)1 << 62)
#define HW_MARKS (HW_MARK_NEWEST_TWO | HW_MARK_THIRD_NEWEST)

// The distance of data that cannot be in the same object as the instruction.
#define HW_FAR_AWAY INT32_MIN

// The `source` of every key is a flat address. `target` and `end` are as noted.
struct hw_aggregate {
    struct hw_counter traces;  // flat addresses too
    struct hw_counter samples; // the event, and whether the samples have its usual period
    struct hw_traces periods;  // the event, and nothing; the count is the sum of the other periods
    struct hw_counter memory;  // event << 32 | the distance to the data, and its address or 0
};

struct hw_aggregate_options {
    bool plain_samples;
    bool keep_kernel_entries;
    bool mark_newest;
    bool keep_data_addresses;
    uint32_t data_reach; // the greatest distance that is not HW_FAR_AWAY; 0 ignores memory events
};

// Counts the samples that have a space.
hw_error *hw_aggregate_add(struct hw_aggregate *aggregate,
                           const struct hw_aggregate_options *options,
                           const struct hw_sample *samples, size_t count);

// Moves the counts of `donor` to `aggregate`.
hw_error *hw_aggregate_adopt(struct hw_aggregate *aggregate, struct hw_aggregate *donor);
hw_error *hw_aggregate_flush(struct hw_aggregate *aggregate);
void hw_aggregate_free(struct hw_aggregate *aggregate);
