// From a recording's counts, which are by flat address, to one binary's traces, which are by
// address.
#include "base/remedy.h"
#include "trace/perf/binary/match.h"

struct extraction {
    const struct hw_recording *recording;
    const struct hw_binary *binary;
    const struct hw_match *match;
    struct hw_traces *traces;
    hw_slice_vec slices;     // of the binary
    HW_VEC(Elf64_Phdr) code; // the executable segments
};

static void extraction_free(struct extraction *extraction)
{
    hw_vec_free(&extraction->slices);
    hw_vec_free(&extraction->code);
}

static uint64_t address_of(const struct extraction *extraction, uint64_t flat)
{
    const struct hw_slice *slice = hw_slice_at(&extraction->slices, flat);
    if (!slice)
        return flat == HW_FLAT_UNKNOWN ? HW_ABSENT : HW_OUTSIDE;
    uint64_t offset = slice->offset + (flat - slice->flat);
    HW_EACH (segment, &extraction->code)
        if (offset - segment->p_offset < segment->p_filesz)
            return segment->p_vaddr + (offset - segment->p_offset);
    return HW_OUTSIDE;
}

// Skylake may report its newest branch twice, in place of the one before. In a rewritten binary no
// CFG exposes the false fall-through that follows, so both entries are left out.
static bool must_cut_newest(const struct extraction *extraction)
{
    return extraction->binary->is_rewritten && extraction->binary->arch == &hw_arch_x86_64 &&
           hw_recording_has_erratum(extraction->recording);
}

static hw_error *extract_traces(struct extraction *extraction, uint64_t entries)
{
    bool cut = must_cut_newest(extraction);
    uint64_t elsewhere = entries;
    HW_EACH_COUNT (item, &extraction->recording->aggregate.traces) {
        struct hw_trace trace = *item;
        trace.source = address_of(extraction, item->source & ~HW_MARKS);
        trace.target = address_of(extraction, item->target);
        trace.end = address_of(extraction, item->end);
        if (!hw_is_address(trace.source) && !hw_is_address(trace.target) &&
            !hw_is_address(trace.end))
            continue;
        elsewhere -= trace.count;
        if (cut && item->source & HW_MARK_THIRD_NEWEST)
            trace.end = HW_ABSENT;
        if (!(cut && item->source & HW_MARK_NEWEST_TWO))
            HW_TRY(hw_traces_add(extraction->traces, trace));
    }
    struct hw_trace outside = {HW_OUTSIDE, HW_OUTSIDE, HW_OUTSIDE, elsewhere};
    return elsewhere ? hw_traces_add(extraction->traces, outside) : NULL;
}

// With the colon that ends a name in the output of `perf script`, which is how BOLT has it.
static hw_error *name_event(struct hw_traces *traces, const struct hw_event *event)
{
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    for (const char *c = event->name; *c; c++)
        hw_buf_putc(&name, (uint8_t)*c <= ' ' ? '_' : *c);
    hw_buf_putc(&name, ':');
    HW_TRY(hw_buf_check(&name));
    uint32_t id;
    return hw_strings_add(&traces->events, name.data, name.size, &id);
}

// Adds up the periods at each address, and gives how many samples that were.
static hw_error *add_periods(struct extraction *extraction, const bool *is_used, uint64_t *samples,
                             uint64_t *others)
{
    const struct hw_recording *recording = extraction->recording;
    struct hw_traces *traces = extraction->traces;
    HW_SCOPED(hw_vec_free) HW_VEC(bool) is_sampled = {0};
    HW_TRY(hw_vec_resize(&is_sampled, recording->events.all.count));
    HW_EACH_COUNT (item, &recording->aggregate.samples) {
        uint64_t address = address_of(extraction, item->source);
        if (address == HW_OUTSIDE)
            continue;
        *(is_used[item->target] ? samples : others) += item->count;
        is_sampled.at[item->target] = is_used[item->target];
        uint64_t period = recording->events.all.at[item->target].usual_period;
        if (is_used[item->target] && item->end)
            HW_TRY(hw_traces_add_sample(traces, address, hw_multiply(item->count, period)));
    }
    HW_EACH (item, &recording->aggregate.periods.traces) {
        uint64_t address = address_of(extraction, item->source);
        if (address != HW_OUTSIDE && is_used[item->target])
            HW_TRY(hw_traces_add_sample(traces, address, item->count));
    }
    for (size_t i = 0; i < is_sampled.count; i++)
        if (is_sampled.at[i])
            HW_TRY(name_event(traces, &recording->events.all.at[i]));
    return hw_traces_sort(traces);
}

// A sample weighs as much as its period, and the average one counts once.
static hw_error *extract_samples(struct extraction *extraction, uint64_t all_samples)
{
    const struct hw_events *events = &extraction->recording->events;
    const struct hw_event *chosen = hw_main_event(events, HW_NEEDS_SAMPLES);
    struct hw_traces *traces = extraction->traces;
    HW_SCOPED(hw_vec_free) HW_VEC(bool) is_used = {0};
    HW_EACH (event, &events->all)
        HW_TRY(hw_vec_push(&is_used, chosen && hw_events_are_alike(event, chosen)));
    uint64_t samples = 0, others = 0;
    HW_TRY(add_periods(extraction, is_used.at, &samples, &others));
    hw_add(&traces->stats.dropped[HW_DROP_OTHER_EVENT], others);

    hw_quad periods = 0;
    HW_EACH (sample, &traces->samples)
        periods += (hw_quad)sample->count;
    if (chosen && samples) {
        traces->unit =
            (struct hw_sample_unit){chosen->kind, (double)(periods / samples), chosen->is_time};
        hw_traces_scale_samples(traces, samples / periods);
    }
    uint64_t elsewhere = all_samples - samples - others;
    return elsewhere ? hw_traces_add_sample(traces, HW_OUTSIDE, elsewhere) : NULL;
}

static bool is_loaded(const struct hw_binary *binary, uint64_t address)
{
    HW_EACH (segment, &binary->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

static hw_error *extract_memory_events(struct extraction *extraction)
{
    const struct hw_recording *recording = extraction->recording;
    HW_EACH_COUNT (item, &recording->aggregate.memory) {
        uint64_t ip = address_of(extraction, item->source);
        if (ip == HW_OUTSIDE ||
            !strstr(recording->events.all.at[item->target >> 32].name, "mem-loads"))
            continue;
        int32_t distance = (int32_t)item->target;
        uint64_t data = ip + (uint64_t)distance;
        if (distance == HW_FAR_AWAY || !is_loaded(extraction->binary, data))
            data = item->end;
        HW_TRY(hw_traces_add_memory(extraction->traces,
                                    (struct hw_memory_event){ip, data, item->count}));
    }
    return NULL;
}

// What ran in the recorded file, and how much of that lies where the binary has no code.
struct strays {
    uint64_t count, total;
};

static void look_for_stray(const struct extraction *extraction, uint64_t flat, uint64_t count,
                           struct strays *strays)
{
    if (!hw_slice_at(&extraction->slices, flat))
        return;
    hw_add(&strays->total, count);
    if (address_of(extraction, flat) == HW_OUTSIDE)
        hw_add(&strays->count, count);
}

// An optimized namesake runs mostly in a segment of its own. What it has left in place still fits
// the original, so no look at the traces would tell the two apart.
static hw_error *check_segments(const struct extraction *extraction)
{
    enum { LEAST_STRAYS = 16, MOST_STRAY_PERCENT = 10 };
    const struct hw_recording *recording = extraction->recording;
    struct strays strays = {0};
    HW_EACH_COUNT (item, &recording->aggregate.traces)
        look_for_stray(extraction, item->target, item->count, &strays);
    HW_EACH_COUNT (item, &recording->aggregate.samples)
        look_for_stray(extraction, item->source, item->count, &strays);
    double percent = hw_percent(strays.count, strays.total);
    if (strays.count < LEAST_STRAYS || percent <= MOST_STRAY_PERCENT)
        return NULL;
    return hw_suggest(
        HW_REMEDY_IGNORE_BUILD_ID,
        hw_fail(HW_ERR_MISMATCH,
                "%s was not recorded from this build of %s: %.0f%% of what ran lies where it "
                "has no code. Use the binary that ran, which may be an optimized one",
                recording->name, extraction->binary->path, percent));
}

// Adds up what was sampled in address spaces that have the binary.
static struct hw_figures sum_spaces(const struct extraction *extraction)
{
    struct hw_figures sum = {0};
    HW_EACH (space, &extraction->recording->spaces.all) {
        bool has_binary = false;
        HW_EACH_OF (region, (*space)->regions, (*space)->region_count)
            has_binary |= hw_slice_at(&extraction->slices, region->flat) != NULL;
        if (has_binary)
            hw_figures_add(&sum, &(*space)->figures);
    }
    return sum;
}

static void account(const struct hw_totals *totals, uint64_t kept, struct hw_read_stats *stats)
{
    uint64_t rest = totals->samples - kept;
    for (size_t i = 0; i < HW_DROP_COUNT; i++) {
        hw_add(&stats->dropped[i], totals->dropped[i]);
        rest -= totals->dropped[i];
    }
    hw_add(&stats->dropped[HW_DROP_OTHER_PROCESS], rest);
    hw_add(&stats->samples, totals->samples);
}

hw_error *hw_recording_extract(const struct hw_recording *recording, const struct hw_binary *binary,
                               const struct hw_match *match, struct hw_traces *traces)
{
    HW_SCOPED(extraction_free) struct extraction extraction = {recording, binary, match, traces};
    HW_EACH (segment, &binary->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            HW_TRY(hw_vec_push(&extraction.code, *segment));
    HW_EACH (slice, &recording->objects.slices)
        if (match->objects.at[slice->object] >> slice->file & 1)
            HW_TRY(hw_vec_push(&extraction.slices, *slice));
    traces->vouched_for = match->by_build_id;
    if (!match->by_build_id && !recording->options.ignore_build_id)
        HW_TRY(check_segments(&extraction));

    struct hw_figures kept = sum_spaces(&extraction);
    account(&recording->totals, kept.samples, &traces->stats);
    HW_TRY(extract_memory_events(&extraction));
    if (recording->options.plain_samples || kept.branch_entries == 0)
        return extract_samples(&extraction, kept.samples);
    hw_add(&traces->stats.dropped[HW_DROP_NO_BRANCHES],
           kept.samples - kept.samples_with_branches - kept.samples_passed_over);
    hw_add(&traces->stats.dropped[HW_DROP_OTHER_EVENT], kept.samples_passed_over);
    hw_add(&traces->stats.branch_entries, kept.branch_entries);
    hw_add(&traces->stats.bursts, kept.bursts);
    return extract_traces(&extraction, kept.branch_entries);
}
