// The hottest loop of hotweld. An address becomes a place before it is counted, which costs an
// addition and lets all processes share their slots, wherever they were loaded.
#include "trace/perf/tally.h"

#include "base/sort.h"
#include "trace/perf/objects.h"
#include "trace/traces.h"

#include <sys/mman.h>

enum { FIRST_CAPACITY = 1 << 12 };

static size_t home_of(const struct hw_count *key, size_t capacity)
{
    uint64_t hash =
        key->a * 0x9e3779b97f4a7c15 + key->b * 0xbf58476d1ce4e5b9 + key->c * 0x94d049bb133111eb;
    return hash >> (64 - __builtin_ctzll(capacity));
}

static bool same_key(const struct hw_count *x, const struct hw_count *y)
{
    return ((x->a ^ y->a) | (x->b ^ y->b) | (x->c ^ y->c)) == 0;
}

// The table has room.
static inline void add_at(struct hw_count_table *table, struct hw_count *slot,
                          const struct hw_count *key, uint64_t count)
{
    while (__builtin_expect(!same_key(slot, key), 0)) {
        if (slot->count == 0) {
            *slot = (struct hw_count){key->a, key->b, key->c};
            table->used++;
        } else if (++slot == table->slots + table->capacity) {
            slot = table->slots;
        }
    }
    slot->count += count;
}

static void free_table(struct hw_count_table *table)
{
    if (table->slots)
        munmap(table->slots, table->capacity * sizeof *table->slots);
    *table = (struct hw_count_table){0};
}

static void move_counts(struct hw_count_table *table, struct hw_count_table *donor)
{
    HW_EACH_COUNT(slot, donor)
    add_at(table, &table->slots[home_of(slot, table->capacity)], slot, slot->count);
    free_table(donor);
}

static hw_error *grow(struct hw_count_table *table, size_t extra)
{
    struct hw_count_table old = *table;
    size_t capacity = FIRST_CAPACITY;
    while (capacity < 2 * (old.used + extra))
        capacity *= 2;
    void *slots = mmap(NULL, capacity * sizeof *old.slots, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (slots == MAP_FAILED)
        return hw_out_of_memory();
    *table = (struct hw_count_table){.slots = slots, .capacity = capacity};
    move_counts(table, &old);
    return NULL;
}

static inline hw_error *reserve(struct hw_count_table *table, size_t extra)
{
    return 2 * (table->used + extra) <= table->capacity ? NULL : grow(table, extra);
}

static hw_error *add_one(struct hw_count_table *table, struct hw_count key)
{
    HW_TRY(reserve(table, 1));
    add_at(table, &table->slots[home_of(&key, table->capacity)], &key, 1);
    return NULL;
}

static bool is_kernel(uint64_t address)
{
    return address >> 63;
}

static const struct hw_region *region_at(const struct hw_space *space, uint64_t address)
{
    size_t rank = hw_rank(space->regions, space->region_count, start, address);
    return rank && address < space->regions[rank - 1].end ? &space->regions[rank - 1] : NULL;
}

static uint64_t place_in(const struct hw_region *region, uint64_t address)
{
    return region ? region->place + (address - region->start) : 0;
}

// A region in the form that is quickest to test and apply.
struct window {
    uint64_t start, size, shift;
};

static struct window window_of(const struct hw_region *region)
{
    return (struct window){region->start, region->end - region->start,
                           region->place - region->start};
}

// Turns a branch stack into keys, and returns the end of them. The stack is stored newest first, so
// the fall-through from an entry's target ends at the source of the entry before it.
static struct hw_count *make_keys(const struct hw_sample *sample, bool keep_kernel_entries,
                                  struct hw_count *key)
{
    const struct hw_space *space = sample->space;
    struct window window = window_of(&space->regions[0]);
    uint64_t to = HW_ABSENT, hide_to = sample->skips_branches ? HW_ABSENT : 0;
    const uint8_t *entry = sample->entries, *end = entry + sample->entry_count * HW_ENTRY_SIZE;
    for (; entry < end; entry += HW_ENTRY_SIZE) {
        uint64_t source = hw_load64(entry), target = hw_load64(entry + 8);
        uint64_t branch = source + window.shift, from = target + window.shift;
        if (__builtin_expect(
                source - window.start >= window.size || target - window.start >= window.size, 0)) {
            if (is_kernel(source | target) && !keep_kernel_entries)
                continue;
            const struct hw_region *entered = region_at(space, target);
            const struct hw_region *left = region_at(space, source);
            branch = source == HW_UNKNOWN_SOURCE ? source : place_in(left, source);
            from = place_in(entered, target);
            if (left)
                window = window_of(left);
        }
        bool mispredicted = (entry[16] & 3) == 1; // and not predicted as well
        key->a = branch | HW_MARK_MISPREDICTED * mispredicted;
        key->b = from;
        key->c = to;
        key++;
        to = branch | hide_to;
    }
    return key;
}

static void mark_newest(struct hw_count *keys, size_t count)
{
    for (size_t i = 0; i < HW_MIN(count, 3); i++)
        keys[i].a |= i < 2 ? HW_MARK_NEWEST_TWO : HW_MARK_THIRD_NEWEST;
}

// All the slots of a stack are fetched before the first is touched, so their cache misses overlap.
static hw_error *count_stack(struct hw_count_table *table, const struct hw_tally_options *options,
                             const struct hw_sample *sample)
{
    struct hw_count keys[HW_MAX_ENTRIES];
    size_t count = (size_t)(make_keys(sample, options->keep_kernel_entries, keys) - keys);
    if (options->mark_newest)
        mark_newest(keys, count);
    HW_TRY(reserve(table, count));

    struct hw_count_table local = *table; // which the stores to slots cannot alias
    struct hw_count *homes[HW_MAX_ENTRIES];
    for (size_t i = 0; i < count; i++) {
        homes[i] = &local.slots[home_of(&keys[i], local.capacity)];
        __builtin_prefetch(homes[i], 1);
    }
    for (size_t i = 0; i < count; i++)
        add_at(&local, homes[i], &keys[i], 1);
    table->used = local.used;
    return NULL;
}

// Data has no mappings in a recording, but it moves with the code that touches it.
static struct hw_count memory_key(const struct hw_tally_options *options,
                                  const struct hw_sample *sample, uint64_t place)
{
    uint64_t distance = sample->address - sample->ip, reach = options->data_reach;
    uint32_t stored = distance + reach <= 2 * reach ? (uint32_t)distance : (uint32_t)HW_FAR_AWAY;
    return (struct hw_count){place, (uint64_t)sample->event << 32 | stored,
                             options->keep_data_addresses ? sample->address : 0};
}

static hw_error *count_sample(struct hw_tally *tally, const struct hw_tally_options *options,
                              const struct hw_sample *sample)
{
    if (sample->address && options->data_reach) {
        uint64_t place = place_in(region_at(sample->space, sample->ip), sample->ip);
        if (place)
            HW_TRY(add_one(&tally->memory, memory_key(options, sample, place)));
    }
    if (sample->entry_count && !options->plain_samples)
        return count_stack(&tally->traces, options, sample);
    uint64_t place = place_in(region_at(sample->space, sample->ip), sample->ip);
    return place ? add_one(&tally->places, (struct hw_count){place, sample->event}) : NULL;
}

hw_error *hw_tally_samples(struct hw_tally *tally, const struct hw_tally_options *options,
                           const struct hw_sample *samples, size_t count)
{
    HW_EACH_OF (sample, samples, count)
        if (sample->space && sample->space->region_count)
            HW_TRY(count_sample(tally, options, sample));
    return NULL;
}

static hw_error *adopt_table(struct hw_count_table *table, struct hw_count_table *donor)
{
    if (table->capacity < donor->capacity) {
        struct hw_count_table smaller = *table;
        *table = *donor;
        *donor = smaller;
    }
    size_t fresh = 0; // the tallies of threads mostly hold the same keys
    HW_EACH_COUNT(slot, donor)
    fresh += !same_key(slot, &table->slots[home_of(slot, table->capacity)]);
    if (4 * (table->used + fresh) > 3 * table->capacity)
        HW_TRY(grow(table, fresh));
    move_counts(table, donor);
    return NULL;
}

hw_error *hw_tally_adopt(struct hw_tally *tally, struct hw_tally *donor)
{
    HW_TRY(adopt_table(&tally->traces, &donor->traces));
    HW_TRY(adopt_table(&tally->places, &donor->places));
    return adopt_table(&tally->memory, &donor->memory);
}

void hw_tally_free(struct hw_tally *tally)
{
    free_table(&tally->traces);
    free_table(&tally->places);
    free_table(&tally->memory);
}
