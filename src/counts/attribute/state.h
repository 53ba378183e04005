// The state of one hw_attribute(). Nothing outside this folder includes this.
#pragma once

#include "counts/attribute.h"

// One function that the traces touch. Each is attributed on its own, by one thread.
struct hw_tally {
    uint64_t address;
    uint32_t func, max_size;
    uint32_t origin; // the function that the profile names for it: itself, or its BAT parent
    const struct hw_bat_fragment *fragment; // NULL unless it has been moved
    uint32_t first_arrival, arrival_count;  // the traces whose target it holds, in `arrivals`
    uint32_t first_departure; // the first trace whose branch is at or above its address
    uint64_t weight;          // the counts that start in it
    double executed_bytes;
};

// How often the ranges ran from a block into the next.
struct hw_fall_throughs {
    uint64_t count, recursive_returns, past_table;
};

// What one thread has found in the function at hand.
struct hw_attribution_worker {
    hw_branch_vec own, foreign;                    // by where they start
    HW_VEC(struct hw_fall_throughs) fall_throughs; // by block
    struct hw_arena arena;
    struct hw_attribute_stats stats;
} HW_OWN_CACHE_LINES;

struct hw_attribution {
    const struct hw_binary *binary;
    struct hw_cfgs *cfgs;
    const struct hw_bat *bat;
    const struct hw_traces *traces;
    const struct hw_attribute_options *options;
    const struct hw_env *env;
    struct hw_attribute_stats *stats;
    struct hw_offset_counts *offsets;

    HW_VEC(struct hw_tally) tallies; // in address order
    hw_u32_vec tally_ids;            // by function: its index in `tallies`, if it is touched
    hw_u32_vec sources, targets;     // by trace: the functions that hold its branch's two ends
    hw_u32_vec arrivals;             // the indices of traces, by their target's function
};

static inline struct hw_tally *hw_tally_of(const struct hw_attribution *work, uint32_t func)
{
    return &work->tallies.at[work->tally_ids.at[func]];
}

// `address` as an offset in `func`, which is hw_func_at() of it and has been touched.
static inline struct hw_location hw_locate(const struct hw_attribution *work, uint32_t func,
                                           uint64_t address)
{
    if (func == HW_NONE)
        return (struct hw_location){HW_NONE};
    const struct hw_tally *tally = hw_tally_of(work, func);
    uint64_t offset = address - tally->address;
    return offset < tally->max_size ? (struct hw_location){func, offset}
                                    : (struct hw_location){HW_NONE};
}

// Where a location is in the binary that the profile describes. `translate` is hw_bat_source or
// hw_bat_target.
static inline struct hw_location
hw_translate(const struct hw_attribution *work, struct hw_location location,
             uint32_t (*translate)(const struct hw_bat_fragment *, uint32_t))
{
    const struct hw_tally *tally =
        location.func == HW_NONE ? NULL : hw_tally_of(work, location.func);
    if (!tally || !tally->fragment)
        return location;
    return (struct hw_location){tally->origin,
                                translate(tally->fragment, (uint32_t)location.offset)};
}

// Fills `tallies` and the indices after it, and builds the CFGs.
hw_error *hw_find_touched(struct hw_attribution *work, enum hw_profile_kind kind);

// Adds the branches of all traces.
hw_error *hw_attribute_traces(struct hw_attribution *work);

// The two parts of traces: the branches of a run of them, and the ranges in one function.
hw_error *hw_attribute_branches(const struct hw_attribution *work,
                                struct hw_attribution_worker *worker, size_t first, size_t end);
hw_error *hw_attribute_ranges(const struct hw_attribution *work,
                              struct hw_attribution_worker *worker, struct hw_tally *tally);

// Whether the branch of the trace with this index is a return.
bool hw_trace_returns(const struct hw_attribution *work, size_t index);

// The flow of the instruction at a location; HW_FLOW_NEXT if there is none.
enum hw_flow hw_flow_at(const struct hw_binary *binary, struct hw_location location);

// The end of the fall-through of the trace with this index: its own, an imputed one, or HW_ABSENT.
uint64_t hw_range_end(const struct hw_attribution *work, size_t index);
