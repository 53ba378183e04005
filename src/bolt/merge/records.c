// fdata's records are added up in a hash table, so an input costs its own size, not the result's.
#include "bolt/merge/state.h"

enum { BATCH = 32 };

static uint64_t hash_locations(const struct hw_location *locations, size_t count)
{
    uint64_t hash = 0;
    HW_EACH_OF (location, locations, count) {
        hash = (hash ^ location->offset ^ (uint64_t)location->func << 32) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return hash;
}

static hw_error *append_record(struct hw_profile *profile, enum hw_record_kind kind,
                               const struct hw_location *locations)
{
    if (kind == HW_BRANCH_RECORDS)
        return hw_vec_push(&profile->branches, {locations[0], locations[1]});
    if (kind == HW_SAMPLE_RECORDS)
        return hw_vec_push(&profile->samples, {locations[0]});
    return hw_vec_push(&profile->memory, {locations[0], locations[1]});
}

// A record of the input, in the result's terms.
struct incoming {
    struct hw_location locations[2];
    uint64_t counts[2], key;
    uint32_t index; // of the result's record with that key, or HW_NONE
};

static inline void translate(const struct hw_merge_state *state, const struct hw_records *input,
                             size_t index, struct incoming *record)
{
    for (size_t i = 0; i < input->location_count; i++) {
        struct hw_location location = hw_record_locations(input, index)[i];
        record->locations[i] = (struct hw_location){
            location.func == HW_NONE ? HW_NONE : state->funcs.at[location.func], location.offset};
    }
    for (size_t i = 0; i < input->counter_count; i++)
        record->counts[i] = hw_merge_scale(state, hw_record_counts(input, index)[i]);
    record->key = hash_locations(record->locations, input->location_count);
}

// A record whose key another has taken is filed under the next free number.
static inline hw_error *add_record(struct hw_merge *merge, enum hw_record_kind kind,
                                   struct incoming *record)
{
    struct hw_records result = hw_records_of(&merge->profile, kind);
    uint32_t index = record->index;
    while (index == HW_NONE ||
           (index != result.count && !hw_record_is_at(&result, index, record->locations))) {
        index = (uint32_t)result.count;
        HW_TRY(hw_map_add(&merge->state->record_indices[kind], record->key++, &index));
    }
    if (index == result.count) {
        HW_TRY(append_record(&merge->profile, kind, record->locations));
        result = hw_records_of(&merge->profile, kind);
    }
    hw_record_add(&result, index, record->counts);
    return NULL;
}

static inline void note_totals(struct hw_merge_state *state, const struct hw_branch_record *record,
                               bool is_fresh)
{
    if (record->from.func == HW_NONE)
        return;
    struct hw_merge_totals *totals = &state->totals.at[record->from.func];
    totals->all += (double)record->count;
    totals->fresh += is_fresh ? (double)record->count : 0;
}

// The table is far larger than the cache, so a batch asks for all its slots before it uses one,
// and then for their records.
static inline hw_error *add_records(struct hw_merge *merge, const struct hw_profile *profile,
                                    enum hw_record_kind kind)
{
    struct hw_map *indices = &merge->state->record_indices[kind];
    struct hw_records input = hw_records_of(profile, kind);
    HW_TRY(hw_map_reserve(indices, input.count));
    for (size_t start = 0; start < input.count; start += BATCH) {
        struct incoming batch[BATCH];
        size_t count = HW_MIN(BATCH, input.count - start);
        for (size_t i = 0; i < count; i++) {
            translate(merge->state, &input, start + i, &batch[i]);
            hw_map_prefetch(indices, batch[i].key);
        }
        struct hw_records result = hw_records_of(&merge->profile, kind);
        HW_EACH_OF (record, batch, count)
            if ((record->index = hw_map_get(indices, record->key)) != HW_NONE) {
                __builtin_prefetch(hw_record_locations(&result, record->index));
                __builtin_prefetch(hw_record_counts(&result, record->index));
            }
        for (size_t i = 0; i < count; i++) {
            size_t known = merge->profile.branches.count;
            HW_TRY(add_record(merge, kind, &batch[i]));
            if (kind == HW_BRANCH_RECORDS)
                note_totals(merge->state, &profile->branches.at[start + i],
                            merge->profile.branches.count > known);
        }
    }
    return NULL;
}

// Flattened, so that each kind of record gets loops of a fixed length.
__attribute__((flatten)) hw_error *hw_merge_records(struct hw_merge *merge,
                                                    const struct hw_profile *input)
{
    hw_u32_vec *funcs = &merge->state->funcs;
    HW_TRY(hw_vec_resize(funcs, input->funcs.items.count));
    for (size_t func = 0; func < funcs->count; func++) {
        struct hw_string name = input->funcs.items.at[func];
        HW_TRY(hw_strings_add(&merge->profile.funcs, name.text, name.size, &funcs->at[func]));
    }
    merge->state->totals.count = 0;
    HW_TRY(hw_vec_resize(&merge->state->totals, funcs->count));
    HW_TRY(add_records(merge, input, HW_BRANCH_RECORDS));
    if (!merge->options.ignore_build_id)
        HW_TRY(hw_merge_note_ranges(merge->state, input));
    HW_TRY(add_records(merge, input, HW_SAMPLE_RECORDS));
    return add_records(merge, input, HW_MEMORY_RECORDS);
}
