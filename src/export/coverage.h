// How often each byte of code ran, and which calls were made: the form that every kind of profile
// takes on its way to source lines.
#pragma once

#include "bolt/counts.h"
#include "trace/traces.h"

// The count of the code from `address` up to the next step.
struct hw_coverage_step {
    uint64_t address, count;
};

// Any branch to the start of a function is a call.
struct hw_covered_call {
    uint64_t site; // HW_OUTSIDE if it is in another object
    uint64_t callee, count;
    bool is_indirect;
};

struct hw_coverage {
    const struct hw_binary *binary;
    HW_VEC(struct hw_coverage_step) steps;   // by address; the last has a count of 0
    HW_VEC(struct hw_covered_call) calls;    // by site
    HW_VEC(struct hw_coverage_bound) bounds; // of the ranges so far, until it is finished
    bool has_samples; // plain ones: each covers one byte, and code without any may well have run
};

// Each of these fills a zeroed coverage.

// `bat` is NULL unless addresses in hotweld's copies are to be taken back to their originals, which
// the debug information describes.
hw_error *hw_coverage_from_traces(struct hw_coverage *coverage, const struct hw_binary *binary,
                                  const struct hw_bat *bat, const struct hw_traces *traces,
                                  bool takes_samples);
hw_error *hw_coverage_from_counts(struct hw_coverage *coverage, const struct hw_counts *counts);
// From fdata's plain samples, which unlike counts know their instructions.
hw_error *hw_coverage_from_samples(struct hw_coverage *coverage, const struct hw_binary *binary,
                                   const struct hw_profile *profile);

void hw_coverage_free(struct hw_coverage *coverage);

// For those three.
hw_error *hw_cover(struct hw_coverage *coverage, uint64_t start, uint64_t end, uint64_t count);
hw_error *hw_coverage_finish(struct hw_coverage *coverage);
// Of size 0 if there is none.
struct hw_insn hw_insn_at(const struct hw_binary *binary, uint64_t address);
bool hw_is_indirect(struct hw_insn insn);
// A fragment is no function here.
bool hw_starts_func(const struct hw_binary *binary, uint64_t address);

// Goes through the stretches of even count in [start, end).
struct hw_stretches {
    const struct hw_coverage *coverage;
    size_t next;
    uint64_t limit;
    uint64_t start, end, count; // of the stretch at hand
};

static inline struct hw_stretches hw_stretches_in(const struct hw_coverage *coverage,
                                                  uint64_t start, uint64_t end)
{
    size_t next = hw_rank(coverage->steps.at, coverage->steps.count, address, start);
    return (struct hw_stretches){coverage, next, end, .end = start};
}

static inline bool hw_next_stretch(struct hw_stretches *at)
{
    if (at->end >= at->limit)
        return false;
    const struct hw_coverage_step *steps = at->coverage->steps.at;
    at->start = at->end;
    at->count = at->next ? steps[at->next - 1].count : 0;
    at->end = at->next < at->coverage->steps.count ? HW_MIN(steps[at->next].address, at->limit)
                                                   : at->limit;
    at->next++;
    return true;
}

static inline uint64_t hw_count_at(const struct hw_coverage *coverage, uint64_t address)
{
    size_t rank = hw_rank(coverage->steps.at, coverage->steps.count, address, address);
    return rank ? coverage->steps.at[rank - 1].count : 0;
}
