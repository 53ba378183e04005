#include "trace/traces.h"

#include "base/sort.h"

enum { SORT_FROM = 1 << 18 };

static size_t item_count(const struct hw_traces *traces)
{
    return traces->traces.count + traces->samples.count + traces->memory.count +
           traces->returns.count;
}

// Sorting each time the table has doubled keeps the total work linear.
static hw_error *sort_if_due(struct hw_traces *traces)
{
    bool is_due = item_count(traces) >= HW_MAX(2 * traces->sorted, SORT_FROM);
    return is_due ? hw_traces_sort(traces) : NULL;
}

hw_error *hw_traces_add(struct hw_traces *traces, struct hw_trace trace)
{
    HW_TRY(hw_vec_push(&traces->traces, trace));
    return sort_if_due(traces);
}

hw_error *hw_traces_add_sample(struct hw_traces *traces, uint64_t address, uint64_t count)
{
    HW_TRY(hw_vec_push(&traces->samples, {address, count}));
    return sort_if_due(traces);
}

hw_error *hw_traces_add_memory(struct hw_traces *traces, struct hw_memory_event event)
{
    HW_TRY(hw_vec_push(&traces->memory, event));
    return sort_if_due(traces);
}

static hw_error *add_strings(struct hw_strings *to, const struct hw_strings *from)
{
    uint32_t id;
    HW_EACH (string, &from->items)
        HW_TRY(hw_strings_add(to, string->text, string->size, &id));
    return NULL;
}

static void add_stats(struct hw_read_stats *to, const struct hw_read_stats *from)
{
    // The struct is nothing but counts.
    uint64_t *sums = (uint64_t *)to;
    for (size_t i = 0; i < sizeof *to / sizeof *sums; i++)
        hw_add(&sums[i], ((const uint64_t *)from)[i]);
}

void hw_traces_scale_samples(struct hw_traces *traces, hw_quad factor)
{
    hw_quad carry = 0.5;
    size_t kept = 0;
    HW_EACH (sample, &traces->samples) {
        carry += (hw_quad)sample->count * factor;
        uint64_t count = (uint64_t)HW_MIN(carry, (hw_quad)HW_COUNT_MAX);
        carry = count == HW_COUNT_MAX ? 0.5 : carry - (hw_quad)count;
        if (count)
            traces->samples.at[kept++] = (struct hw_address_count){sample->address, count};
    }
    traces->sorted -= traces->samples.count - kept;
    traces->samples.count = kept;
}

static hw_error *match_units(struct hw_traces *traces, struct hw_traces *part)
{
    struct hw_sample_unit a = traces->unit, b = part->unit;
    if (a.period == 0)
        traces->unit = b;
    if (a.period == 0 || b.period == 0)
        return NULL;
    if (a.event != b.event && !(a.is_time && b.is_time))
        return hw_fail(HW_ERR_MISMATCH,
                       "one recording samples %s and another %s which measure different things; "
                       "make a profile of each",
                       traces->events.items.at[0].text, part->events.items.at[0].text);
    if (a.event != b.event || a.period == b.period)
        return NULL;
    struct hw_traces *coarser = a.period > b.period ? traces : part;
    traces->unit.period = HW_MIN(a.period, b.period);
    HW_TRY(hw_traces_sort(coarser));
    hw_traces_scale_samples(coarser, HW_MAX(a.period, b.period) / traces->unit.period);
    return NULL;
}

hw_error *hw_traces_absorb(struct hw_traces *traces, struct hw_traces *part)
{
    if (item_count(traces) == 0) { // the usual case of one input needs no copy
        struct hw_traces empty = *traces;
        *traces = *part;
        *part = empty;
    }
    HW_TRY(match_units(traces, part));
    HW_TRY(hw_vec_append(&traces->traces, part->traces.at, part->traces.count));
    HW_TRY(hw_vec_append(&traces->samples, part->samples.at, part->samples.count));
    HW_TRY(hw_vec_append(&traces->memory, part->memory.at, part->memory.count));
    HW_TRY(hw_vec_append(&traces->returns, part->returns.at, part->returns.count));
    HW_TRY(add_strings(&traces->events, &part->events));
    HW_TRY(add_strings(&traces->other_builds, &part->other_builds));
    add_stats(&traces->stats, &part->stats);
    traces->has_split_ranges |= part->has_split_ranges;
    hw_traces_free(part);
    return sort_if_due(traces);
}

static int compare_traces(const void *left, const void *right)
{
    const struct hw_trace *a = left, *b = right;
    if (a->source != b->source)
        return HW_COMPARE(a->source, b->source);
    return a->target != b->target ? HW_COMPARE(a->target, b->target) : HW_COMPARE(a->end, b->end);
}

static bool fold_trace(void *into, const void *repeat)
{
    struct hw_trace *sum = into;
    const struct hw_trace *trace = repeat;
    if (compare_traces(sum, trace) != 0)
        return false;
    hw_add(&sum->count, trace->count);
    hw_add(&sum->mispredicts, trace->mispredicts);
    return true;
}

static bool fold_sample(void *into, const void *repeat)
{
    struct hw_address_count *sum = into;
    const struct hw_address_count *sample = repeat;
    if (sum->address != sample->address)
        return false;
    hw_add(&sum->count, sample->count);
    return true;
}

static bool fold_memory_event(void *into, const void *repeat)
{
    struct hw_memory_event *sum = into;
    const struct hw_memory_event *event = repeat;
    if (sum->ip != event->ip || sum->address != event->address)
        return false;
    hw_add(&sum->count, event->count);
    return true;
}

hw_error *hw_traces_sort(struct hw_traces *traces)
{
    if (traces->sorted == item_count(traces))
        return NULL;
    HW_TRY(hw_sort_by(&traces->traces, source));
    hw_sort_ties(&traces->traces, source, compare_traces);
    hw_fold(&traces->traces, fold_trace);

    HW_TRY(hw_sort_by(&traces->samples, address));
    hw_fold(&traces->samples, fold_sample);

    HW_TRY(hw_sort_by(&traces->memory, address));
    HW_TRY(hw_sort_by(&traces->memory, ip));
    hw_fold(&traces->memory, fold_memory_event);

    HW_TRY(hw_sort_distinct(&traces->returns));
    traces->sorted = item_count(traces);
    return NULL;
}

size_t hw_traces_branch_end(const struct hw_traces *traces, size_t first)
{
    const struct hw_trace *all = traces->traces.at;
    size_t end = first + 1;
    while (end < traces->traces.count && all[end].source == all[first].source &&
           all[end].target == all[first].target)
        end++;
    return end;
}

void hw_traces_free(struct hw_traces *traces)
{
    hw_vec_free(&traces->traces);
    hw_vec_free(&traces->samples);
    hw_vec_free(&traces->memory);
    hw_vec_free(&traces->returns);
    hw_strings_free(&traces->events);
    hw_strings_free(&traces->other_builds);
    *traces = (struct hw_traces){0};
}
