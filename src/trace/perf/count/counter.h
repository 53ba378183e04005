// Counts how often each key of three numbers occurs, and how often it is flagged as mispredicted.
// The first number, `source`, is never 0.
//
// Counting waits on the cache more than on anything else, so the hash table is as small as can be:
// it is filled densely, with keys and counts of a size that will nearly always do. The rare key or
// count that is too large goes to a sorted table instead.
#pragma once

#include "trace/traces.h"

struct hw_counter {
    struct hw_bucket *buckets;
    size_t bucket_count;
    size_t room;           // for new keys
    struct hw_traces wide; // after hw_counter_flush(): every count, though a key may be repeated
};

// Counts are two numbers in one: mispredicts << 16 | count.
enum { HW_ONCE = 1, HW_MISPREDICTED = 1 << 16 };

// Keys that fit in 32 bits, waiting to be counted: many at a time are much quicker.
enum { HW_QUEUE_SIZE = 1024 };
struct hw_queue {
    uint32_t source[HW_QUEUE_SIZE], target[HW_QUEUE_SIZE], end[HW_QUEUE_SIZE],
        counts[HW_QUEUE_SIZE];
    struct hw_counter *counter;
    size_t count;
} __attribute__((aligned(16)));

static inline void hw_queue_init(struct hw_queue *queue, struct hw_counter *counter)
{
    queue->counter = counter;
    queue->count = 0;
}

// Takes a key of any size.
hw_error *hw_queue_add(struct hw_queue *queue, uint64_t source, uint64_t target, uint64_t end,
                       uint32_t counts);
hw_error *hw_queue_drain(struct hw_queue *queue);

// Moves the counts of `donor` to `counter`.
hw_error *hw_counter_adopt(struct hw_counter *counter, struct hw_counter *donor);
hw_error *hw_counter_flush(struct hw_counter *counter);
void hw_counter_free(struct hw_counter *counter);

#define HW_EACH_COUNT(item, counter) HW_EACH (item, &(counter)->wide.traces)
