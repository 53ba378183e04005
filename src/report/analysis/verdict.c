// The figures in plain words. Each check adds a finding if it has something to say.
#include "bolt/view.h"
#include "report/figures.h"
#include "report/report.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

// Thresholds, as percentages. The first is where perf2bolt warns.
enum { MANY_MISMATCHING = 10, MANY_STALE = 5, MUCH_UNOPTIMIZED = 10, MUCH_DISCONTINUITY = 25 };
enum { MOST = 50 };

enum { DENSE = 60 }; // perf2bolt's bar, at which every hot function has its flow complete

enum { FEW_FUNCS = 100, L1_CACHE_LINES = 512, NAME_LIMIT = 60 };

const char *hw_finding_level_name(enum hw_finding_level level)
{
    static const char *const names[] = {
        [HW_FINDING_PROBLEM] = "problem", [HW_FINDING_GOOD] = "good", [HW_FINDING_NOTE] = "note"};
    return names[level];
}

HW_PRINTF(4)
static hw_error *add_finding(struct hw_report *report, enum hw_finding_level level,
                             const char *topic, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const char *copy = HW_NEED(hw_arena_string(&report->arena, text, strlen(text)));
    return hw_vec_push(&report->verdict, {level, topic, copy});
}

static bool has_problem(const struct hw_report *report)
{
    HW_EACH (finding, &report->verdict)
        if (finding->level == HW_FINDING_PROBLEM)
            return true;
    return false;
}

static hw_error *check_staleness(struct hw_report *report)
{
    double stale = hw_percent(report->staleness.stale, report->staleness.total);
    if (stale < 0.5)
        return NULL;
    enum hw_finding_level level = stale >= MANY_STALE ? HW_FINDING_PROBLEM : HW_FINDING_NOTE;
    if (!report->may_be_stale)
        return add_finding(
            report, level, "stale",
            "%.0f%% of the counts do not fit the code. Check that this is the binary that "
            "was recorded.",
            stale);
    if (hw_percent(report->counts->lost_weight, report->staleness.total) > MOST)
        return add_finding(report, level, "stale",
                           "%.0f%% of the counts are stale, mostly in functions that this binary "
                           "lacks. If it is the same program, run remap.",
                           stale);
    return add_finding(report, level, "stale", "%.0f%% of the counts are stale: run remap.", stale);
}

static hw_error *check_traces(struct hw_report *report)
{
    const struct hw_attribute_stats *stats = report->stats;
    double mismatching = hw_percent(stats->mismatching, stats->ranges);
    if (mismatching <= MANY_MISMATCHING)
        return NULL;
    return add_finding(
        report, HW_FINDING_PROBLEM, "mismatch",
        "%.0f%% of the traces are no path through the code. Check that this is the binary "
        "that was recorded.",
        mismatching);
}

static hw_error *check_other_objects(struct hw_report *report)
{
    const struct hw_attribute_stats *stats = report->stats;
    double outside = report->has_branches ? hw_percent(stats->out_of_range, stats->ranges)
                                          : hw_percent(stats->samples_out_of_range, stats->samples);
    if (outside <= MOST)
        return NULL;
    return add_finding(
        report, HW_FINDING_NOTE, "elsewhere",
        "%.0f%% of the recording lies outside this binary. There may be more to gain "
        "in a library: hotweld inspect lists them.",
        outside);
}

static hw_error *check_length(struct hw_report *report)
{
    unsigned gain = hw_expected_gain(report->unseen);
    if (gain >= HW_ENOUGH_GAIN)
        return NULL;
    return add_finding(report, gain < HW_LEAST_GAIN ? HW_FINDING_PROBLEM : HW_FINDING_NOTE,
                       "density", "The profile is thin. It %s.",
                       hw_advise_on_length(report->unseen).text);
}

// A thin profile has gaps as a matter of course, and a percentile of a few functions says little.
static hw_error *check_flow(struct hw_report *report)
{
    double discontinuity = 100 * report->quality.of[HW_QUALITY_DISCONTINUITY];
    if (discontinuity < MUCH_DISCONTINUITY || report->density < DENSE ||
        report->quality.func_count < FEW_FUNCS)
        return NULL;
    return add_finding(
        report, HW_FINDING_NOTE, "flow",
        "One in twenty of the most often called functions has %.0f%% of its counts cut off "
        "from its entry: a longer recording would close such gaps.",
        discontinuity);
}

static hw_error *check_counts(struct hw_report *report)
{
    if (report->heat == HW_COUNT_MAX)
        HW_TRY(add_finding(report, HW_FINDING_PROBLEM, "overflow",
                           "Some sums have stopped at 2^63 - 1, so shares and ranks are off."));
    if (report->has_branches)
        return NULL;
    return add_finding(report, HW_FINDING_NOTE, "samples",
                       "These are plain samples, without branches: record branches for "
                       "more gain, or have them inferred.");
}

static hw_error *check_optimizable(struct hw_report *report)
{
    HW_SCOPED(hw_bolt_view_free) struct hw_bolt_view view = {0};
    HW_TRY(hw_bolt_view_add(&view, report->counts->cfgs, NULL, 0, report->env));
    const struct hw_bolt_cfg *hottest = NULL;
    uint64_t heat = 0;
    HW_EACH (hot, &report->funcs) {
        const struct hw_bolt_cfg *bolt = view.by_func[hot->counts->func];
        if (!bolt->is_simple && bolt->refusal != HW_REFUSAL_PLT) {
            hottest = hottest ? hottest : bolt;
            hw_add(&heat, hot->heat);
        }
    }
    if (hw_percent(heat, report->heat) < MUCH_UNOPTIMIZED)
        return NULL;
    return add_finding(
        report, HW_FINDING_NOTE, "unoptimized",
        "%.0f%% of the %s are in functions whose blocks llvm-bolt will not reorder. The "
        "hottest is %s: %s.",
        hw_percent(heat, report->heat), hw_report_unit(report),
        hw_short_label(&report->labels, hottest->cfg.func, NAME_LIMIT),
        hottest->refusal ? hw_refusal_reason(hottest->refusal)
                         : "not all of its control flow can be followed");
}

static hw_error *check_binary(struct hw_report *report)
{
    const struct hw_binary *binary = report->binary;
    if (binary->is_rewritten)
        return add_finding(
            report, HW_FINDING_NOTE, "rewritten",
            "This binary is already optimized. The figures describe it as it runs, not the "
            "one that it was made from.");
    if (binary->is_stripped)
        HW_TRY(add_finding(report, HW_FINDING_NOTE, "stripped",
                           "The binary is stripped, so only exported functions have names: its "
                           "separate debug file has the rest."));
    if (!binary->has_relocs)
        HW_TRY(
            add_finding(report, HW_FINDING_NOTE, "relocations",
                        "The binary has no relocations, so llvm-bolt cannot reorder its functions: "
                        "link with -Wl,-q. hotweld optimize needs none."));
    return check_optimizable(report);
}

static hw_error *check_footprint(struct hw_report *report)
{
    const struct hw_footprint *hot = &report->footprints[HW_FOOTPRINT_99];
    if (hot->now[HW_GRANULE_CACHE_LINE] <= L1_CACHE_LINES)
        return add_finding(
            report, HW_FINDING_NOTE, "footprint",
            "99%% of the %s are in %s of code, which fits a 32 KiB instruction cache as it "
            "lies: expect little from a new layout.",
            hw_report_unit(report), hw_byte_size(hot->bytes).text);
    return add_finding(
        report, HW_FINDING_NOTE, "footprint",
        "99%% of the %s are in %s of code, spread over %s pages. Packed, it would take %s.",
        hw_report_unit(report), hw_byte_size(hot->bytes).text,
        hw_grouped(hot->now[HW_GRANULE_PAGE]).text, hw_grouped(hot->packed[HW_GRANULE_PAGE]).text);
}

static hw_error *check_profile(struct hw_report *report)
{
    HW_TRY(check_staleness(report));
    HW_TRY(check_traces(report));
    HW_TRY(check_other_objects(report));
    HW_TRY(check_length(report));
    HW_TRY(check_counts(report));
    if (report->heat == 0)
        return add_finding(report, HW_FINDING_PROBLEM, "empty",
                           "No count lands in this binary's code.");
    if (!has_problem(report))
        HW_TRY(add_finding(report, HW_FINDING_GOOD, "usable",
                           "The profile fits this binary and is good enough to optimize with."));
    return check_flow(report);
}

hw_error *hw_report_judge(struct hw_report *report)
{
    HW_TRY(check_profile(report));
    if (report->heat > 0)
        HW_TRY(check_footprint(report));
    HW_TRY(check_binary(report));
    return hw_sort_by(&report->verdict, level);
}
