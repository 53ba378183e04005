// The three kinds of record seen as one: some locations, followed by some counts. Code that sorts,
// adds or scales records is written once against this view.
#pragma once

#include "bolt/profile.h"

enum hw_record_kind { HW_BRANCH_RECORDS, HW_SAMPLE_RECORDS, HW_MEMORY_RECORDS, HW_RECORD_KINDS };

struct hw_records {
    void *at;
    size_t count;
    size_t location_count, counter_count; // in each record
};

static_assert(sizeof(struct hw_branch_record) ==
                  2 * sizeof(struct hw_location) + 2 * sizeof(uint64_t),
              "records are locations and counts, with nothing between");

// The view is good until the profile gains a record.
static inline struct hw_records hw_records_of(const struct hw_profile *profile,
                                              enum hw_record_kind kind)
{
    if (kind == HW_BRANCH_RECORDS)
        return (struct hw_records){profile->branches.at, profile->branches.count, 2, 2};
    if (kind == HW_SAMPLE_RECORDS)
        return (struct hw_records){profile->samples.at, profile->samples.count, 1, 1};
    return (struct hw_records){profile->memory.at, profile->memory.count, 2, 1};
}

static inline size_t hw_record_size(const struct hw_records *records)
{
    return records->location_count * sizeof(struct hw_location) +
           records->counter_count * sizeof(uint64_t);
}

static inline struct hw_location *hw_record_locations(const struct hw_records *records,
                                                      size_t index)
{
    return (struct hw_location *)((char *)records->at + index * hw_record_size(records));
}

// The count, and for a branch then its mispredictions.
static inline uint64_t *hw_record_counts(const struct hw_records *records, size_t index)
{
    return (uint64_t *)(hw_record_locations(records, index) + records->location_count);
}

static inline bool hw_record_is_at(const struct hw_records *records, size_t index,
                                   const struct hw_location *locations)
{
    const struct hw_location *own = hw_record_locations(records, index);
    for (size_t i = 0; i < records->location_count; i++)
        if (own[i].offset != locations[i].offset || own[i].func != locations[i].func)
            return false;
    return true;
}

static inline void hw_record_add(const struct hw_records *records, size_t index,
                                 const uint64_t *counts)
{
    for (size_t i = 0; i < records->counter_count; i++)
        hw_add(&hw_record_counts(records, index)[i], counts[i]);
}
