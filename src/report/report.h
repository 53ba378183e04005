// What a profile says about a binary: what is hot, how good the profile is, and what to do next.
// A report is worked out once, and then written as text, JSON or a web page.
//
//   analysis/   the figures, each from counts alone, and the verdict that is drawn from them
//   names/      what people call functions and addresses
//   views/      text, JSON, HTML and DOT, also for one function, a diff and a recording
//
// Code is ranked by its "heat": the instructions executed in it, or with plain samples, those.
#pragma once

#include "counts/attribute.h"
#include "counts/counts.h"
#include "counts/enough.h"
#include "report/analysis/dyno.h"
#include "report/analysis/footprint.h"
#include "report/analysis/quality.h"
#include "report/names/labels.h"

struct hw_hot_func {
    const struct hw_func_counts *counts;
    uint64_t heat, mispredicts;
    uint32_t executed_bytes;
};

// All the calls from one function to another.
struct hw_hot_call {
    uint32_t caller, callee;
    uint64_t count;
    uint64_t address; // of the site that makes the most of them
};

struct hw_hot_branch {
    uint32_t func;
    uint64_t address;
    uint64_t mispredicts, executed;
};

enum hw_finding_level { HW_FINDING_PROBLEM, HW_FINDING_GOOD, HW_FINDING_NOTE };

const char *hw_finding_level_name(enum hw_finding_level level);

// One sentence or two of the verdict.
struct hw_finding {
    enum hw_finding_level level;
    const char *topic; // one word, for scripts
    const char *text;
};

struct hw_report {
    // What it is made from, which must outlive it.
    const struct hw_binary *binary;
    const char *debug_file; // or NULL
    const struct hw_counts *counts;
    const struct hw_attribute_stats *stats; // zero unless the counts come from traces
    bool may_be_stale;                      // they come from fdata or YAML
    const struct hw_env *env;

    struct hw_labels labels;
    bool has_branches; // else there are no calls, mispredicts, dyno-stats or quality figures

    uint64_t heat;
    HW_VEC(struct hw_hot_func) funcs;      // hottest first
    HW_VEC(struct hw_hot_call) calls;      // most frequent first
    HW_VEC(struct hw_hot_branch) branches; // most often mispredicted first
    hw_span_vec spans;                     // all executed code, in address order
    struct hw_footprint footprints[HW_FOOTPRINT_COUNT];

    struct hw_dyno dyno;
    uint64_t measured_heat; // of the functions that the dyno-stats cover
    struct hw_quality quality;
    double density, unseen; // see counts/density.h and counts/enough.h
    struct hw_staleness staleness;

    HW_VEC(struct hw_finding) verdict; // by level
    struct hw_arena arena;
};

// Fills in the rest of a report that has only what it is made from.
hw_error *hw_report_build(struct hw_report *report);
void hw_report_free(struct hw_report *report);

// The last step of hw_report_build(): draws the verdict from the figures.
hw_error *hw_report_judge(struct hw_report *report);

static inline const char *hw_report_unit(const struct hw_report *report)
{
    return report->has_branches ? "instructions" : "samples";
}

// Each of these appends the report, with at most `top` items in each ranking. The page lists all
// functions, whatever `top` is.
hw_error *hw_report_write_text(struct hw_report *report, size_t top, struct hw_buf *text);
hw_error *hw_report_write_json(struct hw_report *report, size_t top, struct hw_buf *text);
hw_error *hw_report_write_html(struct hw_report *report, size_t top, struct hw_buf *html);
