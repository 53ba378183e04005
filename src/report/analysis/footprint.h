// How much of the instruction cache and TLB the hot code takes up, and how little it could.
#pragma once

#include "base/vec.h"

// A run of code that was executed evenly: a block, or a function whose blocks have no counts.
struct hw_span {
    uint64_t address;
    uint64_t heat; // executed instructions, or samples
    uint32_t size;
};
typedef HW_VEC(struct hw_span) hw_span_vec;

// The units in which code is cached: their keys in JSON, and the logarithms of their sizes.
#define HW_GRANULES(X)                                                                             \
    X(CACHE_LINE, "cache_lines", 6)                                                                \
    X(PAGE, "pages", 12)                                                                           \
    X(HUGE_PAGE, "huge_pages", 21)

enum hw_granule {
#define X(name, key, bits) HW_GRANULE_##name,
    HW_GRANULES(X)
#undef X
        HW_GRANULE_COUNT
};

// The least code that accounts for `percent` of the heat.
struct hw_footprint {
    unsigned percent;
    uint64_t bytes;
    uint64_t now[HW_GRANULE_COUNT];    // the cache lines and pages that it touches
    uint64_t packed[HW_GRANULE_COUNT]; // those that it would fill, laid end to end
};

enum { HW_FOOTPRINT_90, HW_FOOTPRINT_99, HW_FOOTPRINT_ALL, HW_FOOTPRINT_COUNT };

// `spans` are in address order.
hw_error *hw_footprints_measure(const hw_span_vec *spans,
                                struct hw_footprint footprints[HW_FOOTPRINT_COUNT]);
