// The state of one hw_attribute(). Nothing outside this folder includes this.
#pragma once

#include "attribute/attribute.h"
#include "attribute/namer.h"

// What is gathered for each function that the traces touch.
struct hw_tally {
    uint32_t fragment; // its record in the BAT, or HW_NONE
    uint32_t origin;   // the function that the profile names for it: itself, or its BAT parent
    uint64_t *fall_throughs; // out of each block; NULL until there is one
    uint64_t weight;
    double executed_bytes;
};

struct hw_attribution {
    const struct hw_binary *binary;
    struct hw_cfgs *cfgs;
    const struct hw_bat *bat;
    const struct hw_traces *traces;
    const struct hw_attribute_options *options;
    struct hw_attribute_stats *stats;
    struct hw_namer namer;
    hw_u32_vec touched;         // functions, in address order
    struct hw_tally **tally_of; // by function
    struct hw_arena arena;
};

// An address, as a function of the binary that ran and an offset in it.
static inline struct hw_place hw_locate(const struct hw_attribution *work, uint64_t address)
{
    uint32_t func = hw_cfgs_owner(work->cfgs, address);
    return (struct hw_place){func,
                             func == HW_NONE ? 0 : address - work->binary->funcs.at[func].address};
}

// NULL for a function that has not been moved.
static inline const struct hw_bat_fragment *hw_fragment_of(const struct hw_attribution *work,
                                                           uint32_t func)
{
    const struct hw_tally *tally = func == HW_NONE ? NULL : work->tally_of[func];
    return tally && tally->fragment != HW_NONE ? &work->bat->fragments.at[tally->fragment] : NULL;
}

// Where a place is in the binary that the profile describes. `translate` is hw_bat_source or
// hw_bat_target.
static inline struct hw_place hw_translate(const struct hw_attribution *work, struct hw_place place,
                                           uint32_t (*translate)(const struct hw_bat_fragment *,
                                                                 uint32_t))
{
    const struct hw_bat_fragment *fragment = hw_fragment_of(work, place.func);
    if (!fragment)
        return place;
    return (struct hw_place){work->tally_of[place.func]->origin,
                             translate(fragment, (uint32_t)place.offset)};
}

hw_error *hw_attribute_traces(struct hw_attribution *work);

// Counts the range part of a trace. `from` is its start, located.
hw_error *hw_attribute_range(struct hw_attribution *work, const struct hw_trace *trace,
                             struct hw_place from, bool is_return);
hw_error *hw_record_fall_throughs(struct hw_attribution *work);
