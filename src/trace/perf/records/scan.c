#include "trace/perf/records/scan.h"

#include "trace/perf/records/sideband.h"

#include <zstd.h>

enum { HEADER_SIZE = sizeof(struct perf_event_header), INFLATE_SIZE = 256 << 10 };

struct hw_inflater {
    ZSTD_DCtx *context;
    uint8_t storage[HW_SCAN_HEADROOM + INFLATE_SIZE];
};

// Accounts for a sample of `event`, and tells whether it is to be counted.
static bool admit(struct hw_scanner *scanner, struct hw_sample *sample, uint32_t event)
{
    struct hw_recording *recording = scanner->recording;
    struct hw_totals *totals = &recording->totals;
    totals->samples++;
    totals->branch_entries += sample->entry_count;
    totals->kernel_samples += sample->ip >> 63;
    if (event >= recording->events.all.count) {
        totals->dropped[HW_DROP_UNDECODABLE]++;
        return false;
    }
    struct hw_event *sampled = &recording->events.all.at[event];
    sampled->samples++;
    if (recording->options.max_samples && totals->samples > recording->options.max_samples) {
        totals->dropped[HW_DROP_PAST_LIMIT]++;
        return false;
    }
    uint64_t period = HW_MIN(sample->period, HW_COUNT_MAX);
    sampled->usual_period = sampled->usual_period ?: period ?: 1;
    sample->period = period == sampled->usual_period ? 0 : period;
    if (!recording->events.is_chosen)
        hw_events_choose_stacks(&recording->events, 0);
    sample->is_passed_over = sampled->is_passed_over && sample->entry_count;
    if (sample->is_passed_over)
        sample->entry_count = 0;
    sample->event = (uint16_t)event;
    sample->moment.order = scanner->order;
    return true;
}

static hw_error *add_sample(struct hw_scanner *scanner, struct hw_sample sample, uint32_t event,
                            struct hw_batch *batch)
{
    return admit(scanner, &sample, event) ? hw_vec_push(&batch->samples, sample) : NULL;
}

static hw_error *copy_entries(struct hw_sample *sample, struct hw_batch *batch)
{
    if (sample->entry_count == 0)
        return NULL;
    size_t size = sample->entry_count * HW_ENTRY_SIZE;
    sample->entries = HW_NEED(hw_arena_copy(&batch->arena, sample->entries, size, 1));
    batch->arena_size += size;
    return NULL;
}

static hw_error *read_sample(struct hw_scanner *scanner, const uint8_t *record, size_t size,
                             bool is_transient, struct hw_batch *batch)
{
    struct hw_events *events = &scanner->recording->events;
    uint32_t index = hw_sample_event(events, record, size);
    if (index == HW_NONE)
        return add_sample(scanner, (struct hw_sample){0}, index, batch);

    const struct hw_event *event = &events->all.at[index];
    HW_TRY(hw_vec_reserve(&batch->samples, 1)); // parsing in place is much quicker than a copy
    struct hw_sample *sample = &batch->samples.at[batch->samples.count];
    struct hw_cursor counters;
    if (!hw_sample_parse(event, record, size, sample, &counters))
        return hw_fail(HW_ERR_FORMAT, "a sample of %zu bytes is too short for its fields", size);
    if ((record[4] & PERF_RECORD_MISC_CPUMODE_MASK) >= PERF_RECORD_MISC_GUEST_KERNEL)
        sample->owner = HW_NONE; // its addresses are a virtual machine's, and its pid the host's
    if (is_transient)
        HW_TRY(copy_entries(sample, batch));
    if (!(event->sample_type & PERF_SAMPLE_READ && event->read_format & PERF_FORMAT_ID)) {
        batch->samples.count += admit(scanner, sample, index);
        return NULL;
    }
    struct hw_sample copy = *sample;
    uint64_t period = copy.period;
    for (uint32_t member;
         (member = hw_next_moved_counter(events, event, &counters, &copy.period)) != HW_NONE;) {
        copy.period = member == index ? period : copy.period;
        HW_TRY(add_sample(scanner, copy, member, batch));
    }
    return NULL;
}

static hw_error *read_spe(struct hw_scanner *scanner, struct hw_cursor bytes,
                          struct hw_batch *batch)
{
    for (struct hw_spe_record record; hw_spe_next(&scanner->spe, &bytes, &record);) {
        uint64_t entries[6];
        struct hw_sample sample = scanner->spe_template;
        sample.ip = record.pc;
        sample.entries = (const uint8_t *)entries;
        sample.entry_count = hw_spe_entries(&record, entries);
        if (record.ticks && scanner->clock.multiplier)
            sample.moment.time = hw_clock_time(&scanner->clock, record.ticks);
        if (record.context) {
            sample.owner = record.context;
            sample.owner_kind = HW_OWNER_THREAD;
        }
        HW_TRY(copy_entries(&sample, batch));
        HW_TRY(add_sample(scanner, sample, sample.event, batch));
    }
    return NULL;
}

static void start_aux(struct hw_scanner *scanner, struct hw_framer *framer, struct hw_cursor *body)
{
    framer->payload_left = hw_cursor_u64(body);
    framer->payload_is_spe =
        scanner->recording->aux_kind == HW_AUX_ARM_SPE && !scanner->skips_samples;
    scanner->recording->totals.aux_bytes += framer->payload_left;
    hw_cursor_bytes(body, 20); // where it was in which buffer
    uint32_t tid = hw_cursor_u32(body), cpu = hw_cursor_u32(body);

    struct hw_sample *template = &scanner->spe_template;
    template->owner_kind = cpu == HW_NONE ? HW_OWNER_THREAD : HW_OWNER_CPU;
    template->owner = cpu == HW_NONE ? tid : cpu;
    template->moment.time = scanner->latest_time;
    scanner->spe = (struct hw_spe_decoder){0};
}

// SPE records without a time of their own count as later than all that came before them.
static void note_time(struct hw_scanner *scanner, const struct hw_cursor *record)
{
    uint64_t time = hw_trailer_parse(&scanner->recording->events, record->data, record->size).time;
    scanner->latest_time = HW_MAX(scanner->latest_time, time);
}

static hw_error *frame(struct hw_scanner *scanner, struct hw_framer *framer, uint8_t *data,
                       size_t size, struct hw_batch *batch);

static hw_error *inflate(struct hw_scanner *scanner, struct hw_cursor packed,
                         struct hw_batch *batch)
{
    if (!scanner->inflater) {
        scanner->inflater = HW_NEED(calloc(1, sizeof *scanner->inflater));
        scanner->inflater->context = HW_NEED(ZSTD_createDCtx());
    }
    struct hw_inflater *inflater = scanner->inflater;
    ZSTD_inBuffer in = {packed.data + packed.offset, hw_cursor_left(&packed), 0};
    ZSTD_outBuffer out = {inflater->storage + HW_SCAN_HEADROOM, INFLATE_SIZE, 0};
    do {
        out.pos = 0;
        size_t status = ZSTD_decompressStream(inflater->context, &out, &in);
        if (ZSTD_isError(status))
            return hw_fail(HW_ERR_FORMAT, "damaged zstd data: %s", ZSTD_getErrorName(status));
        if (hw_expands_too_much(scanner->stored.offset - scanner->start + in.pos,
                                scanner->inflated.offset))
            return hw_fail(HW_ERR_FORMAT, "the zstd data expands more than %d times, the limit",
                           HW_MAX_EXPANSION);
        HW_TRY(hw_error_within(frame(scanner, &scanner->inflated, out.dst, out.pos, batch),
                               "in compressed data"));
    } while (in.pos < in.size || out.pos == out.size);
    return NULL;
}

static hw_error *read_other(struct hw_scanner *scanner, struct hw_framer *framer,
                            struct hw_record record, struct hw_batch *batch)
{
    struct hw_cursor *body = &record.body;
    switch (record.type) {
    case HW_RECORD_FINISHED_ROUND:
        scanner->rounds++;
        break;
    case HW_RECORD_TRACING_DATA:
        framer->payload_left = hw_cursor_u32(body);
        framer->payload_is_spe = false;
        break;
    case HW_RECORD_AUXTRACE:
        start_aux(scanner, framer, body);
        break;
    case HW_RECORD_COMPRESSED:
    case HW_RECORD_COMPRESSED2: {
        if (framer == &scanner->inflated)
            return hw_fail(HW_ERR_FORMAT, "a compressed record inside another");
        bool is_padded = record.type == HW_RECORD_COMPRESSED2;
        uint64_t size = is_padded ? hw_cursor_u64(body) : hw_cursor_left(body);
        HW_TRY(inflate(scanner, hw_cursor_take(body, size), batch));
        break;
    }
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
        note_time(scanner, body);
        __attribute__((fallthrough));
    default:
        if (!scanner->is_replay)
            HW_TRY(hw_sideband_read(scanner, &record));
    }
    if (body->failed)
        return hw_fail(HW_ERR_FORMAT, "a record of type %" PRIu32 " is too short, at %zu bytes",
                       record.type, body->size);
    return NULL;
}

// Takes a whole record or some of a payload, and sets `*used`, unless the record is incomplete.
static hw_error *take_next(struct hw_scanner *scanner, struct hw_framer *framer, const uint8_t *at,
                           size_t left, size_t *used, struct hw_batch *batch)
{
    if (framer->payload_left) {
        *used = HW_MIN(left, framer->payload_left);
        framer->payload_left -= *used;
        return framer->payload_is_spe ? read_spe(scanner, hw_cursor_over(at, *used), batch) : NULL;
    }
    if (left >= HEADER_SIZE && hw_is_perf_magic(at) && framer == &scanner->stored)
        scanner->has_ended = scanner->has_successor = true;
    if (left < HEADER_SIZE || left < hw_load16(at + 6) || scanner->has_ended)
        return NULL;
    uint32_t type = hw_load32(at);
    size_t size = hw_load16(at + 6);
    if (size < HEADER_SIZE) {
        scanner->has_ended = scanner->may_end_in_garbage && framer == &scanner->stored;
        return scanner->has_ended
                   ? NULL
                   : hw_fail(HW_ERR_FORMAT, "damaged: a record claims to have %zu bytes", size);
    }
    *used = size;
    scanner->order++;
    if (type == PERF_RECORD_SAMPLE)
        return scanner->skips_samples
                   ? NULL
                   : read_sample(scanner, at, size, framer == &scanner->inflated, batch);
    struct hw_record record = {type, hw_load16(at + 4), {at, HEADER_SIZE, size}};
    return read_other(scanner, framer, record, batch);
}

static hw_error *frame(struct hw_scanner *scanner, struct hw_framer *framer, uint8_t *data,
                       size_t size, struct hw_batch *batch)
{
    const uint8_t *end = data + size;
    const uint8_t *at = memcpy(data - framer->partial_size, framer->partial, framer->partial_size);
    while (at < end) {
        size_t used = 0;
        HW_TRY(take_next(scanner, framer, at, (size_t)(end - at), &used, batch));
        if (used == 0)
            break;
        at += used;
        framer->offset += used;
    }
    framer->partial_size = scanner->has_ended ? 0 : (size_t)(end - at);
    memcpy(framer->partial, at, framer->partial_size);
    return NULL;
}

hw_error *hw_scan(struct hw_scanner *scanner, uint8_t *data, size_t size, struct hw_batch *batch)
{
    hw_error *error =
        scanner->has_ended ? NULL : frame(scanner, &scanner->stored, data, size, batch);
    return hw_error_within(error, "%s: offset %" PRIu64, scanner->name, scanner->stored.offset);
}

static void drop_inflater(struct hw_scanner *scanner)
{
    if (scanner->inflater)
        ZSTD_freeDCtx(scanner->inflater->context);
    free(HW_TAKE(scanner->inflater));
}

static void restart(struct hw_framer *framer, uint64_t offset)
{
    framer->offset = offset;
    framer->payload_left = framer->partial_size = 0;
}

void hw_scan_start(struct hw_scanner *scanner, const char *name, uint64_t offset,
                   bool may_end_in_garbage)
{
    drop_inflater(scanner);
    scanner->name = name;
    scanner->start = offset;
    scanner->may_end_in_garbage = may_end_in_garbage;
    scanner->has_ended = scanner->has_successor = false;
    restart(&scanner->stored, offset);
    restart(&scanner->inflated, 0);
}

struct hw_leftover hw_scan_leftover(const struct hw_scanner *scanner, uint64_t end)
{
    // If perf's standard error went to the same file, its parting words follow the records.
    static const char parting[] = "[ perf record:";
    const struct hw_framer *stored = &scanner->stored, *inflated = &scanner->inflated;
    if (stored->partial_size >= strlen(parting) &&
        memcmp(stored->partial, parting, strlen(parting)) == 0 &&
        !memmem(stored->partial, stored->partial_size, HW_PERF_MAGIC, 8))
        end = stored->offset;
    return (struct hw_leftover){
        .size = end - stored->offset,
        .is_cut = end > stored->offset || stored->payload_left || inflated->partial_size,
    };
}

// Adds to the figures of a space once for a run of samples. Other threads are reading its regions,
// which share a cache line with them.
static void end_run(struct hw_space *space, struct hw_figures *run)
{
    if (space)
        hw_figures_add(&space->figures, run);
    *run = (struct hw_figures){0};
}

hw_error *hw_scan_resolve(struct hw_scanner *scanner, struct hw_batch *batch)
{
    struct hw_recording *recording = scanner->recording;
    struct hw_spaces *spaces = &recording->spaces;
    uint32_t process = HW_NONE;
    struct hw_space *space = NULL, *space_of_run = NULL;
    struct hw_figures run = {0};
    HW_EACH (sample, &batch->samples) {
        uint32_t pid = sample->owner_kind == HW_OWNER_PROCESS
                           ? sample->owner
                           : hw_schedule_process(&scanner->schedule, sample);
        if (recording->options.pid && pid != recording->options.pid) {
            recording->totals.dropped[HW_DROP_OTHER_PID]++;
            continue;
        }
        if (process == HW_NONE || spaces->processes.at[process].pid != pid)
            HW_TRY(hw_spaces_process(spaces, pid, &process));
        spaces->processes.at[process].samples++;

        HW_TRY(hw_space_at(spaces, process, &sample->moment, &space));
        if (space != space_of_run)
            end_run(space_of_run, &run);
        space_of_run = space;
        bool has_time = sample->moment.time && recording->aux_kind != HW_AUX_ARM_SPE;
        bool starts_burst = !has_time || sample->moment.time != scanner->burst_time;
        scanner->burst_time = sample->moment.time;
        hw_figures_add(&run,
                       &(struct hw_figures){1, sample->entry_count > 0, sample->is_passed_over,
                                            sample->entry_count, starts_burst});
        recording->totals.orphans += !(space && space->is_whole) && !(sample->ip >> 63);
        sample->space = space && space->region_count ? space : NULL;
    }
    end_run(space_of_run, &run);
    return NULL;
}

void hw_scanner_free(struct hw_scanner *scanner)
{
    drop_inflater(scanner);
    hw_schedule_free(&scanner->schedule);
}
