// Settling. Names are compared once, to rank them. Records are then radix sorted by one number made
// of their first place, which leaves only short runs, the targets of one branch, to compare in
// full.
#include "profile/profile.h"

#include "base/sort.h"
#include "profile/records.h"

enum { OFFSET_BITS = 32 };

struct key {
    uint64_t place;
    uint32_t index;
};

struct ordering {
    struct hw_records records;
    const uint32_t *ranks;
};

static int compare_names(const void *a, const void *b, void *profile)
{
    return strcmp(hw_profile_name(profile, *(const uint32_t *)a),
                  hw_profile_name(profile, *(const uint32_t *)b));
}

hw_error *hw_profile_rank_names(const struct hw_profile *profile, hw_u32_vec *ranks)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec order = {0};
    HW_TRY(hw_vec_resize(&order, profile->funcs.items.count));
    HW_TRY(hw_vec_resize(ranks, order.count));
    for (uint32_t func = 0; func < order.count; func++)
        order.at[func] = func;
    if (order.count)
        qsort_r(order.at, order.count, sizeof *order.at, compare_names, (void *)profile);
    for (uint32_t i = 0; i < order.count; i++)
        ranks->at[order.at[i]] = i + 1;
    return NULL;
}

static uint64_t rank_of(const struct ordering *by, uint32_t func)
{
    return func == HW_NONE ? 0 : by->ranks[func];
}

static int compare_records(const void *a, const void *b, void *context)
{
    const struct ordering *by = context;
    const struct hw_place *x = hw_record_places(&by->records, ((const struct key *)a)->index);
    const struct hw_place *y = hw_record_places(&by->records, ((const struct key *)b)->index);
    for (size_t i = 0; i < by->records.place_count; i++) {
        if (x[i].func != y[i].func)
            return HW_COMPARE(rank_of(by, x[i].func), rank_of(by, y[i].func));
        if (x[i].offset != y[i].offset)
            return HW_COMPARE(x[i].offset, y[i].offset);
    }
    return 0;
}

static hw_error *sort_keys(struct ordering *by, struct key *keys, size_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const struct hw_place *first = hw_record_places(&by->records, i);
        uint64_t offset = HW_MIN(first->offset, ((uint64_t)1 << OFFSET_BITS) - 1);
        keys[i] = (struct key){rank_of(by, first->func) << OFFSET_BITS | offset, i};
    }
    HW_TRY(hw_radix_sort(keys, count, sizeof *keys, offsetof(struct key, place), sizeof(uint64_t)));
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && keys[end].place == keys[start].place)
            end++;
        if (end - start > 1)
            qsort_r(keys + start, end - start, sizeof *keys, compare_records, by);
    }
    return NULL;
}

// Copies the records to `sorted` in the order of their keys, and adds up the repeats on the way.
static void gather(const struct hw_records *records, const struct key *keys,
                   struct hw_records *sorted)
{
    enum { AHEAD = 16 };
    sorted->count = 0;
    for (size_t i = 0; i < records->count; i++) {
        __builtin_prefetch(
            hw_record_places(records, keys[HW_MIN(i + AHEAD, records->count - 1)].index));
        const struct hw_place *places = hw_record_places(records, keys[i].index);
        if (sorted->count && hw_record_is_at(sorted, sorted->count - 1, places))
            hw_record_add(sorted, sorted->count - 1, hw_record_counts(records, keys[i].index));
        else
            hw_copy_item(hw_record_places(sorted, sorted->count++), places,
                         hw_record_size(records));
    }
}

static hw_error *settle(struct hw_records records, const hw_u32_vec *ranks, size_t *count)
{
    if (records.count < 2)
        return NULL;
    HW_AUTO(free) struct key *keys = HW_NEED(reallocarray(NULL, records.count, sizeof *keys));
    HW_TRY(sort_keys(&(struct ordering){records, ranks->at}, keys, records.count));
    HW_AUTO(free) void *room = HW_NEED(reallocarray(NULL, records.count, hw_record_size(&records)));
    struct hw_records sorted = records;
    sorted.at = room;
    gather(&records, keys, &sorted);
    memcpy(records.at, room, sorted.count * hw_record_size(&records));
    *count = sorted.count;
    return NULL;
}

hw_error *hw_profile_settle(struct hw_profile *profile)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec ranks = {0};
    HW_TRY(hw_profile_rank_names(profile, &ranks));
    HW_TRY(settle(hw_records_of(profile, HW_BRANCH_RECORDS), &ranks, &profile->branches.count));
    HW_TRY(settle(hw_records_of(profile, HW_SAMPLE_RECORDS), &ranks, &profile->samples.count));
    return settle(hw_records_of(profile, HW_MEMORY_RECORDS), &ranks, &profile->memory.count);
}

int hw_outline_probe_compare(const void *a, const void *b)
{
    const struct hw_outline_probe *x = a, *y = b;
    if (x->node != y->node)
        return HW_COMPARE(x->node, y->node);
    return x->kind != y->kind ? HW_COMPARE(x->kind, y->kind) : HW_COMPARE(x->index, y->index);
}

void hw_outline_probes_sort(struct hw_outline_probe *probes, size_t count)
{
    hw_sort_short(probes, count, hw_outline_probe_compare);
}

static uint64_t largest_in_block(const struct hw_outline_block *block)
{
    uint64_t largest = HW_MAX(block->entered, block->samples);
    HW_EACH_OF (edge, block->edges, block->edge_count)
        largest = HW_MAX(largest, HW_MAX(edge->count, edge->mispredicts));
    HW_EACH_OF (call, block->calls, block->call_count)
        largest = HW_MAX(largest, HW_MAX(call->count, call->mispredicts));
    return largest;
}

bool hw_profile_is_saturated(const struct hw_profile *profile)
{
    HW_EACH (branch, &profile->branches)
        if (branch->count == HW_COUNT_MAX || branch->mispredicts == HW_COUNT_MAX)
            return true;
    HW_EACH (sample, &profile->samples)
        if (sample->count == HW_COUNT_MAX)
            return true;
    HW_EACH (access, &profile->memory)
        if (access->count == HW_COUNT_MAX)
            return true;
    HW_EACH (outline, &profile->outlines) {
        if (outline->entered == HW_COUNT_MAX || outline->entered_from_outside == HW_COUNT_MAX)
            return true;
        HW_EACH_OF (block, outline->blocks, outline->block_count)
            if (largest_in_block(block) == HW_COUNT_MAX)
                return true;
    }
    return false;
}

hw_error *hw_profile_entries(const struct hw_profile *profile, hw_u64_vec *entries)
{
    HW_TRY(hw_vec_resize(entries, profile->funcs.items.count));
    HW_EACH (outline, &profile->outlines)
        entries->at[outline->func] = outline->entered;
    HW_EACH (branch, &profile->branches)
        if (branch->to.func != HW_NONE && branch->to.offset == 0)
            hw_add(&entries->at[branch->to.func], branch->count);
    return NULL;
}

void hw_profile_free(struct hw_profile *profile)
{
    hw_strings_free(&profile->events);
    hw_strings_free(&profile->funcs);
    hw_vec_free(&profile->branches);
    hw_vec_free(&profile->samples);
    hw_vec_free(&profile->memory);
    hw_vec_free(&profile->outlines);
    hw_arena_free(&profile->arena);
    *profile = (struct hw_profile){0};
}
