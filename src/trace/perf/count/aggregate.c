// The hottest path of hotweld. An address becomes a flat address before it is counted. That costs
// little, halves the size of a key, and lets processes share keys wherever they were loaded.
#include "trace/perf/count/aggregate.h"

#include "base/simd.h"

struct queues {
    const struct hw_aggregate_options *options;
    struct hw_queue traces, samples, memory;
    struct hw_traces *periods;
};

// A branch stack, part way through. It is stored newest first, so the fall-through from an entry's
// target ends at the source of the entry before it.
struct walk {
    const uint8_t *entry;
    size_t left;
    uint64_t to;
    size_t taken;                   // entries that have been counted one by one
    const struct hw_region *region; // where the next entry probably is
};

static bool is_kernel(uint64_t address)
{
    return address >> 63;
}

static const struct hw_region *region_at(const struct hw_space *space, uint64_t address)
{
    size_t rank = hw_rank(space->regions, space->region_count, start, address);
    return rank && address < space->regions[rank - 1].end ? &space->regions[rank - 1] : NULL;
}

static uint64_t flatten(const struct hw_region *region, uint64_t address)
{
    return region ? region->flat + (address - region->start) : HW_FLAT_OUTSIDE;
}

// An entry is mispredicted if its flags say so, and do not also say that it was predicted.
#define COUNTS_OF(flags) (HW_ONCE | ((flags) & ~((flags) >> 1) & 1) * HW_MISPREDICTED)

static uint64_t mark_for(const struct hw_aggregate_options *options, size_t newer_entries)
{
    if (!options->mark_newest || newer_entries > 2)
        return 0;
    return newer_entries < 2 ? HW_MARK_NEWEST_TWO : HW_MARK_THIRD_NEWEST;
}

static hw_error *take_one(struct queues *queues, const struct hw_sample *sample, struct walk *walk)
{
    const uint8_t *entry = walk->entry;
    walk->entry += HW_ENTRY_SIZE;
    walk->left--;
    uint64_t source = hw_load64(entry), target = hw_load64(entry + 8);
    bool has_source = source != HW_UNKNOWN_SOURCE;
    uint32_t flags = hw_load32(entry + 16);
    if (HW_IS_WRONG_PATH(flags))
        return NULL;
    if (is_kernel(has_source ? source | target : target) && !queues->options->keep_kernel_entries)
        return NULL;

    const struct hw_region *region = region_at(sample->space, source);
    uint64_t branch = has_source ? flatten(region, source) : HW_FLAT_UNKNOWN;
    uint64_t from = flatten(region_at(sample->space, target), target);
    uint64_t to = sample->skips_branches ? HW_FLAT_UNKNOWN : walk->to;
    walk->to = branch;
    walk->region = region ? region : walk->region;
    return hw_queue_add(&queues->traces, branch | mark_for(queues->options, walk->taken++), from,
                        to, COUNTS_OF(flags));
}

// Source and target of two entries, as flat addresses if they are in `region`, which `inside`
// tells.
static inline hw_lanes flatten_two(const uint8_t *entry, struct hw_region region, hw_lanes *inside,
                                   hw_lanes *all_bits)
{
    hw_lanes a = hw_lanes_load(entry), b = hw_lanes_load(entry + HW_ENTRY_SIZE);
    *all_bits |= a | b;
    a = (hw_lanes)((hw_wide_lanes)a - region.start);
    b = (hw_lanes)((hw_wide_lanes)b - region.start);
    hw_lanes offsets = hw_lanes_even(a, b);
    *inside =
        (hw_lanes)((hw_lanes_odd(a, b) == 0) & (offsets < (uint32_t)(region.end - region.start)));
    return ((offsets + (uint32_t)(region.flat - HW_FLAT_OUTSIDE)) & *inside) + HW_FLAT_OUTSIDE;
}

// The flags of two entries, in the odd lanes.
static inline hw_lanes flags_of_two(const uint8_t *entry)
{
    return hw_lanes_even(hw_lanes_load(entry + 8), hw_lanes_load(entry + HW_ENTRY_SIZE + 8));
}

// Does the same as take_one() for four entries at a time, for as long as nothing is in the kernel
// or on a wrong path, or could be in another region. The space is narrow, and the queue has room.
static void take_many(struct hw_queue *queue, const struct hw_space *space, struct walk *walk)
{
    const struct hw_region region = *walk->region;
    const uint32_t has_others = space->region_count > 1 ? UINT32_MAX : 0;
    const hw_lanes kernel_bits = {0, 1u << 31, 0, 1u << 31};
    const uint8_t *entry = walk->entry;
    size_t at = queue->count, end = at + HW_MIN(walk->left, HW_QUEUE_SIZE - at);
    hw_lanes newer = {0, 0, 0, (uint32_t)walk->to};
    for (; at + HW_LANES <= end; at += HW_LANES, entry += HW_LANES * HW_ENTRY_SIZE) {
        hw_lanes inside[2], all_bits = {0};
        hw_lanes first = flatten_two(entry, region, &inside[0], &all_bits);
        hw_lanes second = flatten_two(entry + 2 * HW_ENTRY_SIZE, region, &inside[1], &all_bits);
        hw_lanes flags = hw_lanes_odd(flags_of_two(entry), flags_of_two(entry + 2 * HW_ENTRY_SIZE));
        if (hw_lanes_any((all_bits & kernel_bits) | (~(inside[0] & inside[1]) & has_others) |
                         (hw_lanes)HW_IS_WRONG_PATH(flags)))
            break;
        hw_lanes branch = hw_lanes_even(first, second);
        hw_lanes_store(&queue->source[at], branch);
        hw_lanes_store(&queue->target[at], hw_lanes_odd(first, second));
        hw_lanes_store(&queue->end[at], __builtin_shufflevector(newer, branch, 3, 4, 5, 6));
        hw_lanes_store(&queue->counts[at], COUNTS_OF(flags));
        newer = branch;
    }
    walk->entry = entry;
    walk->left -= at - queue->count;
    walk->to = newer[3];
    queue->count = at;
}

static hw_error *count_stack(struct queues *queues, const struct hw_sample *sample)
{
    const struct hw_space *space = sample->space;
    struct walk walk = {sample->entries, sample->entry_count, HW_FLAT_UNKNOWN, 0, space->regions};
    if (queues->traces.count + walk.left > HW_QUEUE_SIZE)
        HW_TRY(hw_queue_drain(&queues->traces));
    while (walk.left) {
        if (space->is_narrow && !sample->skips_branches && !mark_for(queues->options, walk.taken))
            take_many(&queues->traces, space, &walk);
        for (size_t i = 0; i < HW_LANES && walk.left; i++)
            HW_TRY(take_one(queues, sample, &walk));
    }
    return NULL;
}

// Data has no mappings in a recording, but it moves with the code that touches it.
static hw_error *count_access(struct queues *queues, const struct hw_sample *sample, uint64_t flat)
{
    uint64_t distance = sample->address - sample->ip, reach = queues->options->data_reach;
    uint32_t stored = distance + reach <= 2 * reach ? (uint32_t)distance : (uint32_t)HW_FAR_AWAY;
    uint64_t address = queues->options->keep_data_addresses ? sample->address : 0;
    return hw_queue_add(&queues->memory, flat, (uint64_t)sample->event << 32 | stored, address,
                        HW_ONCE);
}

static hw_error *count_plain(struct queues *queues, const struct hw_sample *sample, uint64_t flat)
{
    if (sample->period)
        HW_TRY(hw_traces_add(queues->periods,
                             (struct hw_trace){flat, sample->event, 0, sample->period}));
    return hw_queue_add(&queues->samples, flat, sample->event, sample->period == 0, HW_ONCE);
}

static hw_error *count_sample(struct queues *queues, const struct hw_sample *sample)
{
    bool is_plain = sample->entry_count == 0 || queues->options->plain_samples;
    bool is_access = sample->address && queues->options->data_reach;
    const struct hw_region *region =
        is_plain || is_access ? region_at(sample->space, sample->ip) : NULL;
    if (region && is_access)
        HW_TRY(count_access(queues, sample, flatten(region, sample->ip)));
    if (region && is_plain)
        HW_TRY(count_plain(queues, sample, flatten(region, sample->ip)));
    return is_plain ? NULL : count_stack(queues, sample);
}

hw_error *hw_aggregate_add(struct hw_aggregate *aggregate,
                           const struct hw_aggregate_options *options,
                           const struct hw_sample *samples, size_t count)
{
    struct queues queues;
    queues.options = options;
    queues.periods = &aggregate->periods;
    hw_queue_init(&queues.traces, &aggregate->traces);
    hw_queue_init(&queues.samples, &aggregate->samples);
    hw_queue_init(&queues.memory, &aggregate->memory);
    HW_EACH_OF (sample, samples, count)
        if (sample->space)
            HW_TRY(count_sample(&queues, sample));
    HW_TRY(hw_queue_drain(&queues.traces));
    HW_TRY(hw_queue_drain(&queues.samples));
    return hw_queue_drain(&queues.memory);
}

hw_error *hw_aggregate_adopt(struct hw_aggregate *aggregate, struct hw_aggregate *donor)
{
    HW_TRY(hw_counter_adopt(&aggregate->traces, &donor->traces));
    HW_TRY(hw_counter_adopt(&aggregate->samples, &donor->samples));
    HW_TRY(hw_traces_absorb(&aggregate->periods, &donor->periods));
    return hw_counter_adopt(&aggregate->memory, &donor->memory);
}

hw_error *hw_aggregate_flush(struct hw_aggregate *aggregate)
{
    HW_TRY(hw_counter_flush(&aggregate->traces));
    HW_TRY(hw_counter_flush(&aggregate->samples));
    return hw_counter_flush(&aggregate->memory);
}

void hw_aggregate_free(struct hw_aggregate *aggregate)
{
    hw_counter_free(&aggregate->traces);
    hw_counter_free(&aggregate->samples);
    hw_counter_free(&aggregate->memory);
    hw_traces_free(&aggregate->periods);
}
