// Sorting and searching of plain arrays by an unsigned integer field.
#pragma once

#include "base/vec.h"

// Sorts a vector by a field of 4 or 8 bytes. The sort is stable: to order by several fields, sort
// by the least significant first.
#define hw_sort_by(vec, field) hw_sort_array_by((vec)->at, (vec)->count, field)
#define hw_sort_array_by(items, count, field)                                                      \
    hw_radix_sort((items), (count), sizeof *(items), offsetof(__typeof__(*(items)), field),        \
                  sizeof(items)->field)

// Sorts a vector of uint32_t or uint64_t.
#define hw_sort_numbers(vec)                                                                       \
    hw_radix_sort((vec)->at, (vec)->count, sizeof *(vec)->at, 0, sizeof *(vec)->at)

// Sorts a vector with a comparison function. The vector may be empty.
#define hw_sort_with(vec, compare)                                                                 \
    ((vec)->count > 1 ? qsort((vec)->at, (vec)->count, sizeof *(vec)->at, (compare)) : (void)0)

// Sorts an array that is nearly always short, where a call of qsort would cost more than the work.
#define hw_sort_short(items, count, compare)                                                       \
    do {                                                                                           \
        if ((count) > 32) {                                                                        \
            qsort((items), (count), sizeof *(items), (compare));                                   \
            break;                                                                                 \
        }                                                                                          \
        for (size_t i_ = 1; i_ < (count); i_++) {                                                  \
            __typeof__(*(items)) moving_ = (items)[i_];                                            \
            size_t at_ = i_;                                                                       \
            for (; at_ > 0 && compare(&(items)[at_ - 1], &moving_) > 0; at_--)                     \
                (items)[at_] = (items)[at_ - 1];                                                   \
            (items)[at_] = moving_;                                                                \
        }                                                                                          \
    } while (0)

// Finishes a sort by `field`: orders each run of items that agree in it with a comparison function.
// Where such runs are short, this is faster than further passes of hw_sort_by().
#define hw_sort_ties(vec, field, compare)                                                          \
    hw_sort_runs((vec)->at, (vec)->count, sizeof *(vec)->at,                                       \
                 offsetof(__typeof__(*(vec)->at), field), sizeof(vec)->at->field, (compare))

// Drops each item that `bool fold(void *kept, const void *item)` has merged into the one before it.
#define hw_fold(vec, fold)                                                                         \
    ({                                                                                             \
        size_t kept_ = 0;                                                                          \
        for (size_t i_ = 0; i_ < (vec)->count; i_++)                                               \
            if (kept_ == 0 || !fold(&(vec)->at[kept_ - 1], &(vec)->at[i_]))                        \
                (vec)->at[kept_++] = (vec)->at[i_];                                                \
        (vec)->count = kept_;                                                                      \
    })

// Sorts a vector of uint32_t or uint64_t, and drops the repeats.
#define HW_SAME_NUMBER(a, b) (*(a) == *(b))
#define hw_sort_distinct(vec)                                                                      \
    ({                                                                                             \
        hw_error *unsorted_ = hw_sort_numbers(vec);                                                \
        hw_fold(vec, HW_SAME_NUMBER);                                                              \
        unsorted_;                                                                                 \
    })

// In items sorted by `field`, the number whose field is at most `key`.
#define hw_rank(items, count, field, key)                                                          \
    hw_rank_sized((items), (count), sizeof *(items), offsetof(__typeof__(*(items)), field),        \
                  sizeof(items)->field, (key))

// In items sorted by `field`, the index of the first whose field is at least `key`, or `count`.
#define hw_lower_bound(items, count, field, key)                                                   \
    ((key) == 0 ? 0 : hw_rank(items, count, field, (uint64_t)(key)-1))

// Whether a sorted vector of uint32_t or uint64_t holds `key`.
#define hw_sorted_has(vec, key)                                                                    \
    ({                                                                                             \
        size_t rank_ =                                                                             \
            hw_rank_sized((vec)->at, (vec)->count, sizeof *(vec)->at, 0, sizeof *(vec)->at, key);  \
        rank_ > 0 && (vec)->at[rank_ - 1] == (key);                                                \
    })

hw_error *hw_radix_sort(void *items, size_t count, size_t item_size, size_t key_offset,
                        size_t key_size);

void hw_sort_runs(void *items, size_t count, size_t item_size, size_t key_offset, size_t key_size,
                  int (*compare)(const void *, const void *));

// memcpy() for one small item, whose size is a multiple of 4, without the call.
static inline void hw_copy_item(void *to, const void *from, size_t size)
{
    size_t at = 0;
    for (; at + 16 <= size; at += 16)
        memcpy((char *)to + at, (const char *)from + at, 16);
    for (; at < size; at += 4)
        memcpy((char *)to + at, (const char *)from + at, 4);
}

static inline uint64_t hw_sort_key(const void *key, size_t key_size)
{
    return key_size == 8 ? hw_load64(key) : hw_load32(key);
}

static inline size_t hw_rank_sized(const void *items, size_t count, size_t item_size,
                                   size_t key_offset, size_t key_size, uint64_t key)
{
    if (count == 0)
        return 0;
    const char *keys = (const char *)items + key_offset;
    size_t low = 0;
    for (; count > 1; count -= count / 2) { // no branch on the comparison: it cannot be predicted
        size_t middle = low + count / 2;
        low = hw_sort_key(keys + middle * item_size, key_size) <= key ? middle : low;
    }
    return low + (hw_sort_key(keys + low * item_size, key_size) <= key);
}
