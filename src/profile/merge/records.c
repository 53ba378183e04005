// fdata's records are added up in a hash table, so an input costs its own size, not the result's.
#include "profile/merge/state.h"

static uint64_t hash_places(const struct hw_place *places, size_t count)
{
    uint64_t hash = 0;
    HW_EACH_OF (place, places, count) {
        hash = (hash ^ place->offset ^ (uint64_t)place->func << 32) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return hash;
}

static hw_error *append_record(struct hw_profile *profile, enum hw_record_kind kind,
                               const struct hw_place *places)
{
    if (kind == HW_BRANCH_RECORDS)
        return hw_vec_push(&profile->branches, {places[0], places[1]});
    if (kind == HW_SAMPLE_RECORDS)
        return hw_vec_push(&profile->samples, {places[0]});
    return hw_vec_push(&profile->memory, {places[0], places[1]});
}

// A record whose hash another has taken is filed under the next free number.
static hw_error *add_record(struct hw_merge *merge, enum hw_record_kind kind,
                            const struct hw_place *places, const uint64_t *counts)
{
    struct hw_records result = hw_records_of(&merge->profile, kind);
    uint32_t index;
    uint64_t key = hash_places(places, result.place_count);
    do {
        index = (uint32_t)result.count;
        HW_TRY(hw_map_add(&merge->state->record_indices[kind], key++, &index));
    } while (index != result.count && !hw_record_is_at(&result, index, places));
    if (index == result.count) {
        HW_TRY(append_record(&merge->profile, kind, places));
        result = hw_records_of(&merge->profile, kind);
    }
    hw_record_add(&result, index, counts);
    return NULL;
}

static hw_error *add_records(struct hw_merge *merge, enum hw_record_kind kind,
                             struct hw_records input)
{
    struct hw_merge_state *state = merge->state;
    HW_TRY(hw_map_reserve(&state->record_indices[kind], input.count));
    for (size_t index = 0; index < input.count; index++) {
        struct hw_place places[2] = {0};
        uint64_t counts[2] = {0};
        for (size_t i = 0; i < input.place_count; i++) {
            places[i] = hw_record_places(&input, index)[i];
            if (places[i].func != HW_NONE)
                places[i].func = state->funcs.at[places[i].func];
        }
        for (size_t i = 0; i < input.counter_count; i++)
            counts[i] = hw_merge_scale(state, hw_record_counts(&input, index)[i]);
        HW_TRY(add_record(merge, kind, places, counts));
    }
    return NULL;
}

hw_error *hw_merge_records(struct hw_merge *merge, const struct hw_profile *input)
{
    hw_u32_vec *funcs = &merge->state->funcs;
    HW_TRY(hw_vec_resize(funcs, input->funcs.items.count));
    for (size_t func = 0; func < funcs->count; func++) {
        struct hw_string name = input->funcs.items.at[func];
        HW_TRY(hw_strings_add(&merge->profile.funcs, name.text, name.size, &funcs->at[func]));
    }
    for (enum hw_record_kind kind = 0; kind < HW_RECORD_KINDS; kind++)
        HW_TRY(add_records(merge, kind, hw_records_of(input, kind)));
    return NULL;
}
