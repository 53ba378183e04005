#include "report/report.h"

#include "counts/density.h"
#include "report/analysis/sites.h"
#include "report/figures.h"

enum { FUNCS_PER_TASK = 64 };

static const struct hw_func *func_of(const struct hw_report *report, uint32_t func)
{
    return &report->binary->funcs.at[func];
}

static uint64_t block_heat(const struct hw_report *report, const struct hw_func_counts *counts,
                           uint32_t block)
{
    return report->has_branches
               ? hw_multiply(counts->blocks[block].executed, counts->cfg->blocks[block].insn_count)
               : counts->blocks[block].samples;
}

static uint64_t func_heat(const struct hw_report *report, const struct hw_func_counts *counts)
{
    uint64_t heat = 0;
    for (uint32_t block = 0; block < counts->cfg->block_count; block++)
        hw_add(&heat, block_heat(report, counts, block));
    return heat;
}

// The heat that one count stands for on average, by which functions without block counts are
// estimated.
static double heat_per_count(const struct hw_report *report)
{
    double heat = 0, weight = 0;
    HW_EACH (counts, &report->counts->funcs)
        if (counts->cfg->block_count > 0 && counts->misfit == 0) {
            heat += (double)func_heat(report, counts);
            weight += (double)counts->weight;
        }
    return report->has_branches && weight > 0 ? heat / weight : 1;
}

// Whether the blocks hold most of the counts. They do not if the function is stale or undecodable.
static bool has_block_counts(const struct hw_func_counts *counts)
{
    return counts->cfg->block_count > 0 && counts->misfit <= counts->weight / 2;
}

static hw_error *add_span(struct hw_report *report, struct hw_hot_func *hot, struct hw_span span)
{
    if (span.heat == 0 || span.size == 0)
        return NULL;
    hw_add(&hot->heat, span.heat);
    hot->executed_bytes += span.size;
    return hw_vec_push(&report->spans, span);
}

static hw_error *add_spans(struct hw_report *report, struct hw_hot_func *hot, double rate)
{
    const struct hw_func_counts *counts = hot->counts;
    const struct hw_func *func = func_of(report, counts->func);
    if (!has_block_counts(counts)) {
        double heat = (double)counts->weight * (func->is_plt ? 1 : rate);
        uint64_t capped = heat < (double)HW_COUNT_MAX ? (uint64_t)heat : HW_COUNT_MAX;
        return add_span(
            report, hot,
            (struct hw_span){func->address, HW_MAX(capped, counts->entered), func->size});
    }
    for (uint32_t id = 0; id < counts->cfg->block_count; id++) {
        const struct hw_block *block = &counts->cfg->blocks[id];
        HW_TRY(add_span(report, hot,
                        (struct hw_span){func->address + block->offset,
                                         block_heat(report, counts, id), block->size}));
    }
    return NULL;
}

static hw_error *add_branch(struct hw_report *report, struct hw_hot_func *hot, uint32_t offset,
                            uint64_t mispredicts, uint64_t executed)
{
    if (mispredicts == 0)
        return NULL;
    uint32_t func = hot->counts->func;
    hw_add(&hot->mispredicts, mispredicts);
    return hw_vec_push(&report->branches,
                       (struct hw_hot_branch){func, func_of(report, func)->address + offset,
                                              mispredicts, HW_MAX(executed, mispredicts)});
}

static hw_error *add_mispredicted_edges(struct hw_report *report, struct hw_hot_func *hot)
{
    const struct hw_func_counts *counts = hot->counts;
    for (uint32_t id = 0; id < counts->cfg->block_count; id++) {
        const struct hw_block *block = &counts->cfg->blocks[id];
        uint64_t mispredicts = 0;
        HW_EACH_OF (edge, counts->edges + block->first_edge, block->edge_count)
            hw_add(&mispredicts, edge->mispredicts);
        if (mispredicts)
            HW_TRY(add_branch(report, hot, hw_branch_offset(counts->cfg, block), mispredicts,
                              counts->blocks[id].executed));
    }
    return NULL;
}

static hw_error *add_mispredicted_calls(struct hw_report *report, struct hw_hot_func *hot)
{
    const struct hw_func_counts *counts = hot->counts;
    for (uint32_t at = 0; at < counts->call_count;) {
        uint32_t offset = counts->calls[at].offset, block = hw_block_at(counts->cfg, offset);
        struct hw_recorded_calls site = hw_recorded_calls(counts, offset);
        uint64_t executed = block == HW_NONE ? 0 : counts->blocks[block].executed;
        HW_TRY(add_branch(report, hot, offset, site.mispredicts, HW_MAX(executed, site.count)));
        at += site.callee_count;
    }
    return NULL;
}

static hw_error *rank_funcs(struct hw_report *report)
{
    double rate = heat_per_count(report);
    HW_EACH (counts, &report->counts->funcs) {
        struct hw_hot_func hot = {counts};
        HW_TRY(add_spans(report, &hot, rate));
        HW_TRY(add_mispredicted_edges(report, &hot));
        HW_TRY(add_mispredicted_calls(report, &hot));
        hw_add(&report->heat, hot.heat);
        if (hot.heat > 0)
            HW_TRY(hw_vec_push(&report->funcs, hot));
    }
    HW_TRY(hw_sort_falling(&report->funcs, heat));
    HW_TRY(hw_sort_falling(&report->branches, mispredicts));
    return NULL;
}

static uint32_t whole_of(const struct hw_report *report, uint32_t func)
{
    return func_of(report, func)->parent == HW_NONE ? func : func_of(report, func)->parent;
}

// Jumps within a function, or between its fragments, are no calls.
static bool is_call(const struct hw_report *report, uint32_t caller,
                    const struct hw_call_count *call)
{
    if (call->callee == HW_NONE || call->count == 0)
        return false;
    return whole_of(report, caller) != whole_of(report, call->callee) ||
           (call->callee == whole_of(report, caller) && call->callee_offset == 0);
}

static hw_error *rank_calls(struct hw_report *report)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_hot_call) sites = {0};
    HW_EACH (counts, &report->counts->funcs) {
        uint64_t start = func_of(report, counts->func)->address;
        HW_EACH_OF (call, counts->calls, counts->call_count)
            if (is_call(report, counts->func, call))
                HW_TRY(hw_vec_push(
                    &sites, {counts->func, call->callee, call->count, start + call->offset}));
    }
    HW_TRY(hw_sort_falling(&sites, count));

    HW_SCOPED(hw_map_free) struct hw_map pairs = {0};
    HW_EACH (site, &sites) {
        uint32_t index = report->calls.count;
        HW_TRY(hw_map_add(&pairs, (uint64_t)site->caller << 32 | site->callee, &index));
        if (index == report->calls.count)
            HW_TRY(hw_vec_push(&report->calls, *site));
        else
            hw_add(&report->calls.at[index].count, site->count);
    }
    HW_TRY(hw_sort_falling(&report->calls, count));
    return NULL;
}

struct dyno_worker {
    struct hw_dyno sum;
} HW_OWN_CACHE_LINES;

struct dyno_work {
    const struct hw_report *report;
    struct dyno_worker *workers;
};

static hw_error *count_some_dyno(void *context, size_t index, unsigned worker)
{
    const struct dyno_work *work = context;
    const struct hw_report *report = work->report;
    struct hw_dyno *sum = &work->workers[worker].sum;
    size_t end = HW_MIN((index + 1) * FUNCS_PER_TASK, report->counts->funcs.count);
    for (size_t i = index * FUNCS_PER_TASK; i < end; i++)
        if (hw_counts_fit(&report->counts->funcs.at[i]))
            HW_TRY(hw_dyno_add(sum, NULL, report->binary, &report->counts->funcs.at[i], NULL));
    return NULL;
}

static hw_error *count_dyno(struct hw_report *report)
{
    HW_AUTO(free)
    struct dyno_worker *workers = HW_NEED(hw_new_workers(report->env, sizeof *workers));
    HW_TRY(hw_parallel_for(report->env, report->counts->funcs.count / FUNCS_PER_TASK + 1,
                           count_some_dyno, &(struct dyno_work){report, workers}));
    HW_EACH_OF (worker, workers, hw_thread_count(report->env))
        hw_dyno_merge(&report->dyno, &worker->sum);
    HW_EACH (hot, &report->funcs)
        if (hw_counts_fit(hot->counts))
            hw_add(&report->measured_heat, hot->heat);
    return NULL;
}

// What an optimizer has set aside as cold, which is thin however long it is recorded.
static bool is_set_aside(const struct hw_report *report, uint32_t id)
{
    const struct hw_func *func = func_of(report, id);
    return report->binary->is_rewritten &&
           (func->parent != HW_NONE || hw_ends_with(func->name, ".org.0"));
}

// Attribution measures the density from traces. Where
// there are none, whole blocks stand in for fall-through ranges.
static hw_error *estimate_density(struct hw_report *report)
{
    HW_SCOPED(hw_vec_free) hw_density_vec funcs = {0};
    HW_EACH (counts, &report->counts->funcs) {
        if (!hw_counts_fit(counts) || is_set_aside(report, counts->func))
            continue;
        double bytes = 0;
        for (uint32_t id = 0; id < counts->cfg->block_count; id++) {
            const struct hw_block_count *block = &counts->blocks[id];
            bytes += (double)(report->has_branches ? block->executed : block->samples) *
                     counts->cfg->blocks[id].size;
        }
        HW_TRY(hw_vec_push(&funcs,
                           {bytes / func_of(report, counts->func)->size, (double)counts->weight}));
    }
    report->density = hw_hot_density(&funcs, 0);
    return NULL;
}

hw_error *hw_report_build(struct hw_report *report)
{
    report->has_branches = report->counts->kind != HW_PROFILE_SAMPLES;
    report->staleness = hw_counts_staleness(report->counts);
    report->density = report->stats->density;
    HW_TRY(hw_labels_open(&report->labels, report->binary, report->debug_file));

    HW_TRY(rank_funcs(report));
    HW_TRY(rank_calls(report));
    HW_TRY(hw_footprints_measure(&report->spans, report->footprints));
    if (report->density == 0 || report->binary->is_rewritten)
        HW_TRY(estimate_density(report));
    if (report->has_branches) {
        report->unseen =
            report->stats->ranges ? report->stats->unseen : hw_unseen_in_counts(report->counts);
        HW_TRY(count_dyno(report));
        HW_TRY(hw_quality_measure(report->counts, &report->quality));
    }
    HW_TRY(hw_report_judge(report));
    hw_stage_done(report->env, "analyse the profile");
    return NULL;
}

void hw_report_free(struct hw_report *report)
{
    hw_labels_close(&report->labels);
    hw_vec_free(&report->funcs);
    hw_vec_free(&report->calls);
    hw_vec_free(&report->branches);
    hw_vec_free(&report->spans);
    hw_vec_free(&report->verdict);
    hw_arena_free(&report->arena);
}
