#include "trace/perf/count/counter.h"

#include "base/simd.h"

#include <sys/mman.h>

// Four keys in a cache line. All are compared at once, so it costs nothing that they collide.
struct hw_bucket {
    hw_lanes source, target, end;
    hw_lanes counts; // 0 in a free lane
};

enum {
    KEYS_PER_BUCKET = 3, // on average, at most
    FIRST_BUCKETS = 1 << 10,
    MANY_BUCKETS = 1 << 16, // up to here a table grows fourfold, since a full one is slow
    LOOKAHEAD = 96,         // buckets that are on their way into the cache
    SPILL_FROM = 1 << 15,   // two counts below this can be added
    KEPT = 1 << 12,         // of a count that spills, so that its key stays at home
};

static struct hw_trace widen(uint64_t source, uint64_t target, uint64_t end, uint32_t counts)
{
    return (struct hw_trace){source, target, end, counts % HW_MISPREDICTED,
                             counts / HW_MISPREDICTED};
}

static uint32_t count_in(const struct hw_bucket *bucket, size_t lane)
{
    return bucket->counts[lane] % HW_MISPREDICTED;
}

static void swap_lanes(hw_lanes *a, size_t lane_a, hw_lanes *b, size_t lane_b)
{
    uint32_t kept = (*a)[lane_a];
    (*a)[lane_a] = (*b)[lane_b];
    (*b)[lane_b] = kept;
}

// Lets a key that overflowed from `home` change places with a rarer one there.
static void bring_home(struct hw_bucket *home, struct hw_bucket *away, size_t lane)
{
    size_t rarest = 0;
    for (size_t i = 1; i < HW_LANES; i++)
        rarest = count_in(home, i) < count_in(home, rarest) ? i : rarest;
    if (count_in(home, rarest) >= count_in(away, lane))
        return;
    swap_lanes(&home->source, rarest, &away->source, lane);
    swap_lanes(&home->target, rarest, &away->target, lane);
    swap_lanes(&home->end, rarest, &away->end, lane);
    swap_lanes(&home->counts, rarest, &away->counts, lane);
}

// Adds `counts` to a key of the queue, which may be new or away from home, and keeps them small.
__attribute__((noinline)) static hw_error *add_slowly(const struct hw_queue *queue, size_t index,
                                                      struct hw_bucket *home, uint32_t counts)
{
    struct hw_counter *counter = queue->counter;
    uint32_t source = queue->source[index], target = queue->target[index], end = queue->end[index];
    struct hw_bucket *bucket = home;
    size_t lane = 0;
    while (bucket->counts[lane] && (bucket->source[lane] != source ||
                                    bucket->target[lane] != target || bucket->end[lane] != end)) {
        lane = (lane + 1) % HW_LANES;
        if (lane == 0 && ++bucket == counter->buckets + counter->bucket_count)
            bucket = counter->buckets;
    }
    counter->room -= bucket->counts[lane] == 0;
    bucket->source[lane] = source;
    bucket->target[lane] = target;
    bucket->end[lane] = end;
    counts = bucket->counts[lane] += counts;
    if (counts & SPILL_FROM)
        bucket->counts[lane] = KEPT;
    if (bucket != home)
        bring_home(home, bucket, lane);
    if (counts & SPILL_FROM)
        return hw_traces_add(&counter->wide, widen(source, target, end, counts - KEPT));
    return NULL;
}

// Adds a key, given in every lane, if it is in `home`. Gives the lane where it was.
static inline hw_lanes add_at_home(struct hw_bucket *home, struct hw_bucket key, hw_lanes *sums)
{
    hw_lanes found = (hw_lanes)((home->source == key.source) & (home->target == key.target) &
                                (home->end == key.end));
    home->counts += found & key.counts;
    *sums |= home->counts;
    return found;
}

#define KEY_IN(keys, lane)                                                                         \
    ((struct hw_bucket){HW_LANES_ALL((keys).source, lane), HW_LANES_ALL((keys).target, lane),      \
                        HW_LANES_ALL((keys).end, lane), HW_LANES_ALL((keys).counts, lane)})

// Adds the four keys from `first` on. It takes one branch to see that all of them were at home.
static inline hw_error *add_four(const struct hw_queue *queue, size_t first,
                                 struct hw_bucket *buckets, const uint32_t *homes)
{
    struct hw_bucket keys = {
        hw_lanes_load(&queue->source[first]), hw_lanes_load(&queue->target[first]),
        hw_lanes_load(&queue->end[first]), hw_lanes_load(&queue->counts[first])};
#pragma GCC unroll 4
    for (size_t i = 0; i < HW_LANES; i++)
        __builtin_prefetch(&buckets[homes[first + LOOKAHEAD + i]]);
    hw_lanes sums = {0}, found[HW_LANES];
    found[0] = add_at_home(&buckets[homes[first]], KEY_IN(keys, 0), &sums);
    found[1] = add_at_home(&buckets[homes[first + 1]], KEY_IN(keys, 1), &sums);
    found[2] = add_at_home(&buckets[homes[first + 2]], KEY_IN(keys, 2), &sums);
    found[3] = add_at_home(&buckets[homes[first + 3]], KEY_IN(keys, 3), &sums);
    hw_lanes low = hw_lanes_even(found[0], found[1]) | hw_lanes_odd(found[0], found[1]);
    hw_lanes high = hw_lanes_even(found[2], found[3]) | hw_lanes_odd(found[2], found[3]);
    hw_lanes missed = ~(hw_lanes_even(low, high) | hw_lanes_odd(low, high));
    if (__builtin_expect(!hw_lanes_any(missed | (sums & SPILL_FROM)), 1))
        return NULL;
    for (size_t i = 0; i < HW_LANES; i++)
        if (missed[i] || hw_lanes_any(sums & SPILL_FROM))
            HW_TRY(add_slowly(queue, first + i, &buckets[homes[first + i]],
                              missed[i] & queue->counts[first + i]));
    return NULL;
}

// There is room for the keys.
static hw_error *add_queue(struct hw_queue *queue)
{
    struct hw_bucket *buckets = queue->counter->buckets;
    unsigned shift = 32 - (unsigned)__builtin_ctzll(queue->counter->bucket_count);
    size_t count = queue->count;
    queue->count = 0;

    uint32_t homes[HW_QUEUE_SIZE + LOOKAHEAD];
    for (size_t i = count; i % HW_LANES; i++)
        queue->source[i] = queue->target[i] = queue->end[i] = 0;
    for (size_t i = 0; i < count; i += HW_LANES) {
        hw_lanes hash = hw_lanes_load(&queue->source[i]) * 0x85ebca77 +
                        hw_lanes_load(&queue->target[i]) + (hw_lanes_load(&queue->end[i]) << 11);
        hw_lanes_store(&homes[i], hash * 0x85ebca77 >> shift);
    }
    memset(&homes[count], 0, LOOKAHEAD * sizeof *homes);
    for (size_t i = 0; i < LOOKAHEAD; i++)
        __builtin_prefetch(&buckets[homes[i]]);

    size_t i = 0;
    for (; i + HW_LANES <= count; i += HW_LANES)
        HW_TRY(add_four(queue, i, buckets, homes));
    for (; i < count; i++)
        HW_TRY(add_slowly(queue, i, &buckets[homes[i]], queue->counts[i]));
    return NULL;
}

static hw_error *add_counter(struct hw_counter *counter, const struct hw_counter *donor)
{
    struct hw_queue queue;
    hw_queue_init(&queue, counter);
    for (size_t step = 0; step < donor->bucket_count; step++) {
        // In the order of their hashes, the keys would pile up at the start of the table.
        const struct hw_bucket *bucket = &donor->buckets[step * 97 & (donor->bucket_count - 1)];
        for (size_t i = 0; i < HW_LANES; i++) {
            size_t at = queue.count;
            queue.source[at] = bucket->source[i];
            queue.target[at] = bucket->target[i];
            queue.end[at] = bucket->end[i];
            queue.counts[at] = bucket->counts[i];
            queue.count += bucket->counts[i] != 0;
        }
        if (queue.count + HW_LANES > HW_QUEUE_SIZE)
            HW_TRY(hw_queue_drain(&queue));
    }
    return hw_queue_drain(&queue);
}

static void free_buckets(struct hw_counter *counter)
{
    if (counter->buckets)
        munmap(counter->buckets, counter->bucket_count * sizeof *counter->buckets);
    *counter = (struct hw_counter){.wide = counter->wide};
}

static hw_error *grow(struct hw_counter *counter)
{
    size_t count = HW_MAX((counter->bucket_count < MANY_BUCKETS ? 4 : 2) * counter->bucket_count,
                          FIRST_BUCKETS);
    size_t size = count * sizeof *counter->buckets;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return hw_out_of_memory();
    madvise(memory, size, MADV_HUGEPAGE);
    madvise(memory, size, MADV_POPULATE_WRITE);

    HW_SCOPED(free_buckets) struct hw_counter old = {counter->buckets, counter->bucket_count};
    *counter = (struct hw_counter){memory, count, count * KEYS_PER_BUCKET, counter->wide};
    return add_counter(counter, &old);
}

hw_error *hw_queue_drain(struct hw_queue *queue)
{
    if (queue->count > queue->counter->room)
        HW_TRY(grow(queue->counter));
    return queue->count ? add_queue(queue) : NULL;
}

hw_error *hw_queue_add(struct hw_queue *queue, uint64_t source, uint64_t target, uint64_t end,
                       uint32_t counts)
{
    if ((source | target | end) > UINT32_MAX)
        return hw_traces_add(&queue->counter->wide, widen(source, target, end, counts));
    if (queue->count == HW_QUEUE_SIZE)
        HW_TRY(hw_queue_drain(queue));
    size_t at = queue->count++;
    queue->source[at] = (uint32_t)source;
    queue->target[at] = (uint32_t)target;
    queue->end[at] = (uint32_t)end;
    queue->counts[at] = counts;
    return NULL;
}

hw_error *hw_counter_adopt(struct hw_counter *counter, struct hw_counter *donor)
{
    if (counter->bucket_count < donor->bucket_count) {
        struct hw_counter smaller = *counter;
        *counter = *donor;
        *donor = smaller;
    }
    HW_TRY(add_counter(counter, donor));
    free_buckets(donor);
    return hw_traces_absorb(&counter->wide, &donor->wide);
}

hw_error *hw_counter_flush(struct hw_counter *counter)
{
    size_t keys = counter->bucket_count * KEYS_PER_BUCKET - counter->room;
    HW_TRY(hw_vec_reserve(&counter->wide.traces, keys));
    HW_EACH_OF (bucket, counter->buckets, counter->bucket_count)
        for (size_t i = 0; i < HW_LANES && bucket->counts[i]; i++)
            HW_TRY(hw_vec_push(&counter->wide.traces, widen(bucket->source[i], bucket->target[i],
                                                            bucket->end[i], bucket->counts[i])));
    free_buckets(counter);
    return NULL;
}

void hw_counter_free(struct hw_counter *counter)
{
    free_buckets(counter);
    hw_traces_free(&counter->wide);
}
