// Growable arrays. A zeroed one is empty: HW_SCOPED(hw_vec_free) HW_VEC(int) numbers = {0};
// The macros take a pointer to the vector, and evaluate it more than once.
#pragma once

#include "base/error.h"

#define HW_VEC(type)                                                                               \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count, capacity;                                                                    \
    }

typedef HW_VEC(uint32_t) hw_u32_vec;
typedef HW_VEC(uint64_t) hw_u64_vec;

// Makes room for `extra` more items.
#define hw_vec_reserve(vec, extra)                                                                 \
    ((vec)->capacity - (vec)->count >= (size_t)(extra)                                             \
         ? NULL                                                                                    \
         : hw_vec_grow((vec), (extra), sizeof *(vec)->at))

#define hw_vec_push(vec, ...)                                                                      \
    ({                                                                                             \
        __typeof__(*(vec)->at) pushed_ = __VA_ARGS__;                                              \
        hw_error *no_room_ = hw_vec_reserve(vec, 1);                                               \
        if (!no_room_)                                                                             \
            (vec)->at[(vec)->count++] = pushed_;                                                   \
        no_room_;                                                                                  \
    })

#define hw_vec_append(vec, items, item_count)                                                      \
    hw_vec_append_sized((vec), 1 ? (items) : (vec)->at, (item_count), sizeof *(vec)->at)

// Sets the count. New items are zero.
#define hw_vec_resize(vec, new_count) hw_vec_resize_sized((vec), (new_count), sizeof *(vec)->at)

#define hw_vec_last(vec) (&(vec)->at[(vec)->count - 1])

// Points `item` at each of `count` items in turn.
#define HW_EACH_OF(item, items, count)                                                             \
    for (__typeof__((items)[0]) *item = (items), *item##_end_ = (count) ? item + (count) : item;   \
         item != item##_end_; item++)

// The same for a vector, which must not grow meanwhile.
#define HW_EACH(item, vec) HW_EACH_OF (item, (vec)->at, (vec)->count)

void hw_vec_free(void *vec);

hw_error *hw_vec_grow(void *vec, size_t extra, size_t item_size);
hw_error *hw_vec_append_sized(void *vec, const void *items, size_t count, size_t item_size);
hw_error *hw_vec_resize_sized(void *vec, size_t count, size_t item_size);
