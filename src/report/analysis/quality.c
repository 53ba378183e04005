// As for the dyno-stats, a conditional tail call counts as an edge to a block of its own.
//
// The call graph gap keeps a flaw of BOLT's, so that the two can be compared: most direct calls
// from functions that BOLT would not optimize go uncounted. The verdict does not use it.
#include "report/analysis/quality.h"

#include "counts/counts.h"
#include "dwarf/eh_frame.h"
#include "report/analysis/sites.h"
#include "report/figures.h"

#include <math.h>

// Smaller counts are taken for sampling noise.
enum { LEAST_WORST_BLOCK = 501, LEAST_CATCHES = 51 };

// What is known of a block besides its count. Sums are doubles, which cannot overflow.
struct flow {
    double in, out;
    double least, most; // of those two and the counts of its calls, which should all be equal
    bool is_reached, is_exempt;
};

struct subject {
    const struct hw_binary *binary;
    const struct hw_func_counts *counts;
    const struct hw_cfg *cfg;
    struct flow *flows;
};

struct candidate {
    uint64_t entered;
    const struct hw_func_counts *counts;
};

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

static double gap(double a, double b)
{
    return ratio(fabs(a - b), fmax(a, b));
}

static double executed(const struct subject *subject, uint32_t block)
{
    return (double)subject->counts->blocks[block].executed;
}

// The count of the block that a conditional tail call leads to, or 0.
static double tail_calls(const struct subject *subject, uint32_t id)
{
    const struct hw_block *block = &subject->cfg->blocks[id];
    return block->exit == HW_EXIT_BRANCH_TAIL_CALL
               ? (double)hw_recorded_calls(subject->counts, block->last_offset).count
               : 0;
}

static void sum_edges(struct subject *subject)
{
    const struct hw_cfg *cfg = subject->cfg;
    for (uint32_t id = 0; id < cfg->block_count; id++) {
        const struct hw_block *block = &cfg->blocks[id];
        subject->flows[id].out = tail_calls(subject, id);
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++) {
            subject->flows[id].out += (double)subject->counts->edges[edge].count;
            subject->flows[cfg->edges[edge]].in += (double)subject->counts->edges[edge].count;
        }
    }
    HW_EACH_OF (flow, subject->flows, cfg->block_count) {
        flow->least = fmin(flow->in, flow->out);
        flow->most = fmax(flow->in, flow->out);
    }
}

// A direct call is taken to run as often as its block, and an indirect one as often as it was seen
// to reach a function. Returns false if nothing is known of the site.
static bool count_calls(const struct subject *subject, const struct hw_site *site, double *count)
{
    struct hw_recorded_calls recorded = hw_recorded_calls(subject->counts, site->offset);
    *count = 0;
    if (site->target || recorded.callee_count == 0) {
        *count = executed(subject, site->block);
        return true;
    }
    bool is_known = false;
    HW_EACH_OF (call, recorded.callees, recorded.callee_count)
        if (call->callee != HW_NONE) {
            *count += (double)call->count;
            is_known = true;
        }
    return is_known;
}

static void weigh_in_calls(struct subject *subject)
{
    const struct hw_cfg *cfg = subject->cfg;
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        struct flow *flow = &subject->flows[site->block];
        double count;
        if (hw_site_ends(cfg, site, HW_EXIT_BRANCH_TAIL_CALL) ||
            !count_calls(subject, site, &count))
            continue;
        flow->least = fmin(flow->least, count);
        flow->most = fmax(flow->most, count);
        // The figure is defined without the blocks that end in a recursive call.
        flow->is_exempt |= hw_site_ends(cfg, site, HW_EXIT_FALL) &&
                           hw_func_at(subject->binary, site->target) == cfg->func;
    }
    HW_EACH_OF (throw, cfg->throws, cfg->throw_count)
        subject->flows[throw->block].is_exempt |= executed(subject, throw->pad) > 0;
}

// Marks the blocks that a path of counted edges joins to an entry.
static hw_error *mark_reached(struct subject *subject)
{
    const struct hw_cfg *cfg = subject->cfg;
    HW_SCOPED(hw_vec_free) hw_u32_vec pending = {0};
    for (uint32_t id = 0; id < cfg->block_count; id++)
        if (cfg->blocks[id].is_entry && executed(subject, id) > 0)
            HW_TRY(hw_vec_push(&pending, id));
    while (pending.count > 0) {
        uint32_t id = pending.at[--pending.count];
        if (subject->flows[id].is_reached)
            continue;
        subject->flows[id].is_reached = true;
        const struct hw_block *block = &cfg->blocks[id];
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++)
            if (subject->counts->edges[edge].count > 0)
                HW_TRY(hw_vec_push(&pending, cfg->edges[edge]));
    }
    return NULL;
}

// Sums the counts of the calls that have a landing pad.
static hw_error *count_throwing_calls(const struct subject *subject, double *count)
{
    const struct hw_binary *binary = subject->binary;
    const struct hw_cfg *cfg = subject->cfg;
    const struct hw_func *func = &binary->funcs.at[cfg->func];
    HW_SCOPED(hw_lsda_free) struct hw_lsda lsda = {0};
    if (cfg->throw_count > 0)
        HW_TRY(hw_lsda_read(binary->elf, &binary->fdes.at[func->fde], &lsda));
    HW_EACH (range, &lsda.sites) {
        size_t i =
            hw_lower_bound(cfg->sites, cfg->site_count, offset, range->start - func->address);
        for (; i < cfg->site_count && func->address + cfg->sites[i].offset < range->end; i++)
            *count += range->landing_pad ? executed(subject, cfg->sites[i].block) : 0;
    }
    return NULL;
}

static hw_error *measure_block_shares(const struct subject *subject, double *metrics)
{
    const struct hw_cfg *cfg = subject->cfg;
    double all = 0, unreached = 0, catches = 0, throwing = 0;
    for (uint32_t id = 0; id < cfg->block_count; id++) {
        double count = executed(subject, id) + tail_calls(subject, id);
        all += count;
        unreached += subject->flows[id].is_reached ? 0 : count;
        catches += cfg->blocks[id].is_landing_pad ? executed(subject, id) : 0;
    }
    metrics[HW_QUALITY_DISCONTINUITY] = ratio(unreached, all);
    if (catches >= LEAST_CATCHES) {
        HW_TRY(count_throwing_calls(subject, &throwing));
        metrics[HW_QUALITY_CATCHES_OF_BLOCKS] = ratio(catches, all);
        metrics[HW_QUALITY_CATCHES_OF_CALLS] = ratio(catches, throwing);
    }
    return NULL;
}

static void measure_block_gaps(const struct subject *subject, double *metrics)
{
    double weighted = 0, weights = 0;
    for (uint32_t id = 0; id < subject->cfg->block_count; id++) {
        const struct hw_block *block = &subject->cfg->blocks[id];
        const struct flow *flow = &subject->flows[id];
        double count = executed(subject, id);
        if (count == 0 || block->is_entry || block->is_landing_pad || block->edge_count == 0 ||
            flow->is_exempt)
            continue;
        double block_gap = gap(flow->least, flow->most), weight = log(count * block->insn_count);
        weighted += block_gap * weight;
        weights += weight;
        if (count >= LEAST_WORST_BLOCK)
            metrics[HW_QUALITY_WORST_GAP] = fmax(metrics[HW_QUALITY_WORST_GAP], block_gap);
    }
    metrics[HW_QUALITY_WEIGHTED_GAP] = ratio(weighted, weights);
}

static double call_gap(const struct subject *subject, double received)
{
    double outflow = 0;
    bool has_way_on = false;
    for (uint32_t id = 0; id < subject->cfg->block_count; id++) {
        const struct hw_block *block = &subject->cfg->blocks[id];
        if (block->is_entry && block->edge_count > 0) {
            outflow += subject->flows[id].out - subject->flows[id].in;
            has_way_on = true;
        }
    }
    return has_way_on ? gap(fmax(outflow, 0), received) : 0;
}

static hw_error *measure_func(const struct hw_binary *binary, const struct hw_func_counts *counts,
                              double received, double *metrics)
{
    if (counts->cfg->block_count == 1)
        return NULL;
    HW_AUTO(free) struct flow *flows = HW_NEED(calloc(counts->cfg->block_count, sizeof *flows));
    struct subject subject = {binary, counts, counts->cfg, flows};
    sum_edges(&subject);
    weigh_in_calls(&subject);
    HW_TRY(mark_reached(&subject));
    HW_TRY(measure_block_shares(&subject, metrics));
    measure_block_gaps(&subject, metrics);
    metrics[HW_QUALITY_CALL_GAP] = call_gap(&subject, received);
    return NULL;
}

static void send_recorded(const struct hw_call_count *calls, uint32_t count, double *received)
{
    HW_EACH_OF (call, calls, count)
        if (call->callee != HW_NONE)
            received[call->callee] += (double)call->count;
}

// Adds the calls that `caller` makes to what each function has received.
static void send_calls(const struct hw_counts *all, const struct hw_func_counts *caller,
                       double *received)
{
    const struct hw_binary *binary = all->cfgs->binary;
    const struct hw_cfg *cfg = caller->cfg;
    if (caller->misfit > 0) {
        send_recorded(caller->calls, caller->call_count, received);
        return;
    }
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        const struct hw_block_count *block = &caller->blocks[site->block];
        struct hw_recorded_calls recorded = hw_recorded_calls(caller, site->offset);
        uint32_t callee = hw_func_at(binary, site->target);
        if (hw_site_ends(cfg, site, HW_EXIT_INDIRECT_JUMP))
            continue;
        if (!site->target || hw_site_ends(cfg, site, HW_EXIT_BRANCH_TAIL_CALL))
            send_recorded(recorded.callees, recorded.callee_count, received);
        else if (callee != HW_NONE)
            received[callee] += (double)block->executed;
    }
}

static int compare_doubles(const void *a, const void *b)
{
    return HW_COMPARE(*(const double *)a, *(const double *)b);
}

hw_error *hw_quality_measure(const struct hw_counts *counts, struct hw_quality *quality)
{
    const struct hw_binary *binary = counts->cfgs->binary;
    HW_AUTO(free) double *received = HW_NEED(calloc(binary->funcs.count + 1, sizeof *received));
    HW_SCOPED(hw_vec_free) HW_VEC(struct candidate) candidates = {0};
    HW_EACH (func, &counts->funcs) {
        send_calls(counts, func, received);
        received[func->func] += (double)func->entered_from_outside;
        if (hw_counts_fit(func))
            HW_TRY(hw_vec_push(&candidates, {func->entered, func}));
    }
    HW_TRY(hw_sort_falling(&candidates, entered));

    size_t count = HW_MIN(candidates.count, HW_QUALITY_FUNCS);
    double columns[HW_QUALITY_COUNT][HW_QUALITY_FUNCS];
    for (size_t i = 0; i < count; i++) {
        const struct hw_func_counts *func = candidates.at[i].counts;
        double metrics[HW_QUALITY_COUNT] = {0};
        HW_TRY(measure_func(binary, func, received[func->func], metrics));
        for (size_t metric = 0; metric < HW_QUALITY_COUNT; metric++)
            columns[metric][i] = metrics[metric];
    }

    *quality = (struct hw_quality){.func_count = count};
    for (size_t metric = 0; count > 0 && metric < HW_QUALITY_COUNT; metric++) {
        qsort(columns[metric], count, sizeof(double), compare_doubles);
        quality->of[metric] = columns[metric][count * HW_QUALITY_PERCENTILE / 100];
    }
    return NULL;
}

static const struct {
    const char *key, *label;
} names[] = {
#define X(name, key, label) {key, label},
    HW_QUALITY_METRICS(X)
#undef X
};

const char *hw_quality_key(enum hw_quality_metric metric)
{
    return names[metric].key;
}

const char *hw_quality_label(enum hw_quality_metric metric)
{
    return names[metric].label;
}
