// What a recording says about one binary, by address: the form that every kind of raw input takes.
#pragma once

#include "base/map.h"

// Addresses are the binary's own. These values stand for none.
#define HW_OUTSIDE ((uint64_t)0)         // an address in some other object
#define HW_ABSENT UINT64_MAX             // no branch, or no fall-through, is known
#define HW_FROM_OUTSIDE (UINT64_MAX - 1) // as a branch: one from outside the function
#define HW_RETURN_FROM_OUTSIDE (UINT64_MAX - 2)

static inline bool hw_is_address(uint64_t value)
{
    return value != HW_OUTSIDE && value < HW_RETURN_FROM_OUTSIDE;
}

// A branch was taken from `source` to `target`, and execution ran straight on up to `end`.
struct hw_trace {
    uint64_t source, target, end;
    uint64_t count, mispredicts;
};

// Whether a branch stack's entry with these flags was only speculated, as AMD's CPUs tell.
#define HW_IS_WRONG_PATH(flags) (((flags) >> 24 & 3) == 1)

struct hw_address_count {
    uint64_t address, count;
};

// The instruction at `ip` touched `address`.
struct hw_memory_event {
    uint64_t ip, address, count;
};

// Why a sample that was read does not reach the traces.
#define HW_DROPS(X)                                                                                \
    X(OTHER_PROCESS, "in processes that did not map the binary")                                   \
    X(OTHER_PID, "in processes other than the chosen one")                                         \
    X(PAST_LIMIT, "past the limit on samples")                                                     \
    X(NO_BRANCHES, "without a branch stack")                                                       \
    X(OTHER_EVENT, "of events other than the main one")                                            \
    X(UNDECODABLE, "of an unknown event")

enum hw_drop {
#define X(name, reason) HW_DROP_##name,
    HW_DROPS(X)
#undef X
        HW_DROP_COUNT
};

struct hw_read_stats {
    uint64_t samples;        // in recordings, dropped ones included
    uint64_t branch_entries; // in the samples that were kept
    uint64_t bursts;         // the separate moments at which those were taken
    uint64_t dropped[HW_DROP_COUNT];
    uint64_t records; // in pre-aggregated text
};

// What one count of a plain sample stands for, where a recording tells.
struct hw_sample_unit {
    uint64_t event; // see hw_event.kind
    double period;  // 0 if it is not known
    bool is_time;
};

// A zeroed table is empty. Readers add to it, so it can gather several inputs.
struct hw_traces {
    // Sorted, and without repeats, after hw_traces_sort().
    HW_VEC(struct hw_trace) traces;
    HW_VEC(struct hw_address_count) samples;
    HW_VEC(struct hw_memory_event) memory;
    hw_u64_vec returns; // branches that the input declares to be returns

    struct hw_sample_unit unit;
    struct hw_strings events;       // the names of the sampled events
    struct hw_strings other_builds; // the build-ids of other objects that text inputs named
    struct hw_read_stats stats;
    bool names_own_build, has_bare_addresses; // of the last text input: with a build-id, without
    bool has_split_ranges; // from translation: they add up on edges, but share their ends
    bool vouched_for;      // the last input named the binary by its build-id
    size_t sorted;         // how many items there were when they were last sorted
};

// These sort the table now and then, so its size follows the distinct items.
hw_error *hw_traces_add(struct hw_traces *traces, struct hw_trace trace);
hw_error *hw_traces_add_sample(struct hw_traces *traces, uint64_t address, uint64_t count);
hw_error *hw_traces_add_memory(struct hw_traces *traces, struct hw_memory_event event);

// Multiplies the counts of the sorted samples. What is lost by rounding one goes to
// the next, so their sum is right, and that of any function is off by less than 1.
void hw_traces_scale_samples(struct hw_traces *traces, hw_quad factor);

// Moves all that `part` holds into `traces`, unsorted unless that was empty. Plain samples are
// brought to the shorter period of the two, and refused if their events cannot be compared.
hw_error *hw_traces_absorb(struct hw_traces *traces, struct hw_traces *part);

// Sorts the table by address and adds up the repeats.
hw_error *hw_traces_sort(struct hw_traces *traces);

// In a sorted table: the end of the run of traces that share a source and target with the `first`.
size_t hw_traces_branch_end(const struct hw_traces *traces, size_t first);

void hw_traces_free(struct hw_traces *traces);
