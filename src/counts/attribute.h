// Attribution: from traces, which are addresses, to counts by function and offset.
#pragma once

#include "counts/offsets.h"
#include "program/bat.h"
#include "program/cfg/cfg.h"
#include "trace/traces.h"

struct hw_attribute_options {
    bool plain_samples; // use the samples even if there are traces too
    bool impute_fall_through;
    bool keep_foreign_memory; // keep memory events whose data lies outside the binary
    uint64_t hot_per_million; // the share of the counts that density is about; 0 for 99%
};

// Each figure is a sum of counts, unless it says otherwise.
struct hw_attribute_stats {
    uint64_t ranges;       // traces that have a fall-through
    uint64_t mismatching;  // of those: not a path through a function
    uint64_t out_of_range; // of those: with an end outside all functions
    uint64_t samples, samples_out_of_range;
    uint64_t unused_traces, unused_samples; // of the kind that the profile is not

    double density; // see density.h
    double unseen;  // see enough.h; left for the caller to set
};

// These refuse sorted traces that cannot have come from the binary: those of which none lies in
// its code, and those that do not fit its instructions. `name` is that of their input.
hw_error *hw_check_reach(const struct hw_binary *binary, const struct hw_traces *traces,
                         const char *name);
hw_error *hw_check_fit(const struct hw_binary *binary, const struct hw_traces *traces,
                       const char *name);

// Fills zeroed `offsets` from sorted `traces`. `bat` is NULL unless the binary
// was rewritten; they then describe the binary that it was made from.
hw_error *hw_attribute(struct hw_cfgs *cfgs, const struct hw_bat *bat,
                       const struct hw_traces *traces, const struct hw_attribute_options *options,
                       const struct hw_env *env, struct hw_offset_counts *offsets,
                       struct hw_attribute_stats *stats);
