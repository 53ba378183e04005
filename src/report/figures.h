// The numbers of a report: how they are multiplied, ranked and shown.
#pragma once

#include "base/sort.h"

// Sorts a vector by a count, highest first. Equal items keep their order.
#define hw_sort_falling(vec, field)                                                                \
    ({                                                                                             \
        HW_EACH (item_, vec)                                                                       \
            item_->field = ~item_->field;                                                          \
        hw_error *unsorted_ = hw_sort_by(vec, field);                                              \
        HW_EACH (item_, vec)                                                                       \
            item_->field = ~item_->field;                                                          \
        unsorted_;                                                                                 \
    })

// A number for people to read, as a C string.
struct hw_figure {
    char text[32];
};
struct hw_figure hw_grouped(uint64_t number);  // 1,234,567
struct hw_figure hw_byte_size(uint64_t bytes); // 1.2 MiB
