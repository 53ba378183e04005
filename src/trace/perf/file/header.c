#include "trace/perf/file/header.h"

#include "trace/perf/file/features.h"

enum {
    MAX_PADDING = 64,       // after the last section
    MAX_GAP = 1 << 20,      // before the next recording: a killed recorder leaves part of a write
    MAX_SECTION = 64 << 20, // also what a stream may hold before its records, or after
};

static uint64_t end_of(struct hw_perf_span span)
{
    return span.size > UINT64_MAX - span.offset ? UINT64_MAX : span.offset + span.size;
}

static struct hw_perf_span in_input(const struct hw_perf_file *file, struct hw_perf_span span)
{
    return (struct hw_perf_span){end_of((struct hw_perf_span){file->start, span.offset}),
                                 span.size};
}

static struct hw_perf_span read_span(const struct hw_perf_file *file, struct hw_cursor *cursor)
{
    struct hw_perf_span span = {0};
    hw_cursor_copy(cursor, &span, sizeof span);
    return in_input(file, span);
}

static hw_error *fail_at(const struct hw_perf_file *file, uint64_t offset, hw_error *cause)
{
    return hw_error_within(cause, "%s: offset %" PRIu64, file->records.input->name, offset);
}

// Copies a section into `bytes`, which stays empty if the input ends too soon.
static hw_error *load(struct hw_perf_file *file, struct hw_perf_span span, const char *what,
                      struct hw_buf *bytes)
{
    struct hw_input *input = file->records.input;
    bytes->size = 0;
    if (span.size == 0)
        return NULL;
    if (span.size > MAX_SECTION)
        return fail_at(file, span.offset,
                       hw_fail(HW_ERR_FORMAT, "%s of %" PRIu64 " bytes is past the limit of %d MiB",
                               what, span.size, MAX_SECTION >> 20));
    if (hw_input_is_stored(input)) {
        if (end_of(span) > input->size)
            return NULL;
        char *room = HW_NEED(hw_buf_room(bytes, span.size));
        bytes->size = span.size;
        return hw_input_read_at(input, span.offset, room, span.size);
    }
    if (span.offset < file->consumed || span.offset - file->consumed > MAX_SECTION)
        return fail_at(file, span.offset,
                       hw_fail(HW_ERR_UNSUPPORTED,
                               "%s cannot be reached in a stream; save it to a plain file", what));
    size_t skipped = span.offset - file->consumed;
    HW_TRY(hw_input_fill(input, skipped + span.size));
    if (hw_input_available(input) >= skipped + span.size)
        hw_buf_put(bytes, input->next + skipped, span.size);
    return hw_buf_check(bytes);
}

// The same for a section without which nothing can be read.
static hw_error *require(struct hw_perf_file *file, struct hw_perf_span span, const char *what,
                         struct hw_buf *bytes)
{
    HW_TRY(load(file, span, what, bytes));
    if (span.size)
        file->end = HW_MAX(file->end, end_of(span));
    if (bytes->size == span.size)
        return NULL;
    return fail_at(file, span.offset,
                   hw_fail(HW_ERR_FORMAT, "the file is cut short before the end of %s", what));
}

static hw_error *read_events(struct hw_perf_file *file, struct hw_perf_span table,
                             uint64_t entry_size, struct hw_events *events)
{
    if (entry_size < PERF_ATTR_SIZE_VER0 + sizeof(struct hw_perf_span) || table.size < entry_size)
        return fail_at(file, file->start + 16,
                       hw_fail(HW_ERR_FORMAT,
                               "the event table has %" PRIu64 " bytes, in entries of %" PRIu64,
                               table.size, entry_size));
    HW_SCOPED(hw_buf_free) struct hw_buf entries = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf ids = {0};
    HW_TRY(require(file, table, "the event table", &entries));
    struct hw_cursor cursor = hw_cursor_over(entries.data, entries.size);
    while (hw_cursor_left(&cursor) >= entry_size) {
        uint64_t offset = table.offset + cursor.offset;
        const uint8_t *attr = hw_cursor_bytes(&cursor, entry_size - sizeof(struct hw_perf_span));
        HW_TRY(require(file, read_span(file, &cursor), "a list of event ids", &ids));
        HW_TRY(fail_at(file, offset,
                       hw_events_add(events, attr, entry_size - sizeof(struct hw_perf_span),
                                     hw_cursor_over(ids.data, ids.size))));
    }
    return NULL;
}

static bool has_feature(const struct hw_perf_file *file, unsigned feature)
{
    return file->features[feature / 64] >> feature % 64 & 1;
}

hw_error *hw_perf_file_features(struct hw_perf_file *file, struct hw_recording *recording)
{
    struct hw_perf_span table = {file->records_end, 0};
    HW_EACH_OF (word, file->features, HW_COUNT(file->features))
        table.size += sizeof(struct hw_perf_span) * (uint64_t)__builtin_popcountll(*word);
    file->end = HW_MAX(file->end, end_of(table));

    HW_SCOPED(hw_buf_free) struct hw_buf spans = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf content = {0};
    HW_TRY(load(file, table, "the feature table", &spans));
    struct hw_cursor cursor = hw_cursor_over(spans.data, spans.size);
    for (unsigned feature = 0; hw_cursor_left(&cursor); feature++) {
        if (!has_feature(file, feature))
            continue;
        struct hw_perf_span span = read_span(file, &cursor);
        file->end = HW_MAX(file->end, end_of(span));
        if (feature < HW_FEATURE_BUILD_IDS || feature > HW_FEATURE_EVENT_NAMES)
            continue;
        HW_TRY(load(file, span, "a feature", &content));
        HW_TRY(fail_at(
            file, span.offset,
            hw_feature_read(recording, feature, hw_cursor_over(content.data, content.size))));
    }
    return NULL;
}

static hw_error *check_magic(const char *name, const char *magic)
{
    if (hw_is_perf_magic(magic))
        return NULL;
    if (memcmp(magic, "2ELIFREP", 8) == 0)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s: recorded on a big-endian machine; hotweld handles only little-endian "
                       "x86-64 and AArch64",
                       name);
    if (memcmp(magic, "PERFFILE", 8) == 0)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s: the first version of perf.data; record again with perf 3.4 or later",
                       name);
    return hw_fail(HW_ERR_FORMAT, "%s: offset 0: not a recording: it does not start with PERFILE2",
                   name);
}

// Android's recorder borrows the header, but has records and features of its own, from 128 on.
static hw_error *refuse_simpleperf(const struct hw_perf_file *file)
{
    if (file->features[2] == 0)
        return NULL;
    return hw_fail(HW_ERR_UNSUPPORTED,
                   "%s: simpleperf's own format; record with Linux perf, or make pre-aggregated "
                   "text with `simpleperf inject --output bolt`",
                   file->records.input->name);
}

static hw_error *read_header(struct hw_perf_file *file, uint64_t size,
                             struct hw_recording *recording)
{
    struct hw_perf_header header = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf bytes = {0};
    if (size < offsetof(struct hw_perf_header, features))
        return fail_at(file, file->start + 8,
                       hw_fail(HW_ERR_FORMAT, "a header of %" PRIu64 " bytes", size));
    HW_TRY(require(file, (struct hw_perf_span){file->start, HW_MIN(size, sizeof header)},
                   "the header", &bytes));
    memcpy(&header, bytes.data, bytes.size);
    memcpy(file->features, header.features, sizeof header.features);
    struct hw_perf_span records = in_input(file, header.records);
    HW_TRY(refuse_simpleperf(file));

    file->is_unfinished = records.size == 0;
    file->has_parts = has_feature(file, HW_FEATURE_DIRECTORY);
    file->records_end = end_of(records);
    file->records.offset = records.offset;
    if (!file->is_unfinished)
        file->records.size = records.size;
    return read_events(file, in_input(file, header.events), header.event_size, &recording->events);
}

// Consumes a stream until `offset`, or its end.
static hw_error *skip_to(struct hw_perf_file *file, uint64_t offset)
{
    struct hw_input *input = file->records.input;
    for (size_t step = 1; step && file->consumed < offset; file->consumed += step) {
        HW_TRY(hw_input_fill(input, 1));
        step = HW_MIN(hw_input_available(input), offset - file->consumed);
        input->next += step;
    }
    return NULL;
}

hw_error *hw_perf_file_begin(struct hw_perf_file *file, struct hw_input *input,
                             struct hw_recording *recording)
{
    *file =
        (struct hw_perf_file){.records = {input, input->start + HW_PIPE_HEADER_SIZE, UINT64_MAX},
                              .start = input->start,
                              .consumed = input->start};
    HW_SCOPED(hw_buf_free) struct hw_buf start = {0};
    HW_TRY(require(file, (struct hw_perf_span){file->start, HW_PIPE_HEADER_SIZE}, "the header",
                   &start));
    HW_TRY(check_magic(input->name, start.data));
    uint64_t header_size = hw_load64(start.data + 8);
    file->is_pipe_mode = header_size == HW_PIPE_HEADER_SIZE;
    if (!file->is_pipe_mode)
        HW_TRY(read_header(file, header_size, recording));

    struct hw_data_section *records = &file->records;
    if (!hw_input_is_stored(input))
        return skip_to(file, records->offset);
    records->offset = HW_MIN(records->offset, input->size);
    records->size = HW_MIN(records->size, input->size - records->offset);
    file->knows_objects = !file->is_pipe_mode && !file->is_unfinished;
    return file->knows_objects ? hw_perf_file_features(file, recording) : NULL;
}

void hw_warn_of_leftover(const struct hw_env *env, const char *name, struct hw_leftover leftover)
{
    if (leftover.is_cut)
        hw_warn(env,
                "%s: cut short inside a record: the last %" PRIu64
                " bytes are left out, and what followed them is missing",
                name, leftover.size);
}

hw_error *hw_perf_file_find_successor(struct hw_perf_file *file, bool *is_found)
{
    struct hw_input *input = file->records.input;
    bool is_stored = hw_input_is_stored(input);
    if (!is_stored) {
        HW_TRY(skip_to(file, file->end));
        HW_TRY(hw_input_fill(input, MAX_GAP));
    }
    uint64_t left =
        is_stored ? input->size - HW_MIN(file->end, input->size) : hw_input_available(input);
    HW_SCOPED(hw_buf_free) struct hw_buf next = {0};
    HW_TRY(
        load(file, (struct hw_perf_span){file->end, HW_MIN(left, MAX_GAP)}, "the header", &next));
    const char *magic = next.size ? memmem(next.data, next.size, HW_PERF_MAGIC, 8) : NULL;
    *is_found = magic;
    if (!magic)
        return NULL;
    input->start = file->end + (size_t)(magic - next.data);
    return is_stored ? NULL : skip_to(file, input->start);
}

// Warns of a file that ends before its header says, or after.
static hw_error *check_size(struct hw_perf_file *file, const struct hw_env *env)
{
    struct hw_input *input = file->records.input;
    if (!hw_input_is_stored(input))
        HW_TRY(skip_to(file, UINT64_MAX));
    uint64_t size = hw_input_is_stored(input) ? input->size : file->consumed;
    if (size < file->end)
        hw_warn(env,
                "%s: the file is cut short: the records are whole, but at least %" PRIu64
                " bytes after them are missing, where build-ids and event names are kept",
                input->name, file->end - size);
    else if (size - file->end > MAX_PADDING && file->features[0])
        hw_warn(env,
                "%s: offset %" PRIu64 ": the recording ends, and the %" PRIu64
                " bytes that follow are not another",
                input->name, file->end, size - file->end);
    return NULL;
}

hw_error *hw_perf_file_end(struct hw_perf_file *file, uint64_t size, struct hw_leftover leftover,
                           struct hw_recording *recording, const struct hw_env *env)
{
    struct hw_input *input = file->records.input;
    uint64_t start = file->records.offset, intact = size - leftover.size;
    bool is_whole =
        !file->is_pipe_mode && !file->is_unfinished && start + size >= file->records_end;
    if (file->is_unfinished) {
        hw_warn(env,
                "%s: the recorder did not finish, so its last records%s are missing; using the "
                "%" PRIu64 " intact bytes of records, and not the last %" PRIu64,
                input->name, recording->objects.table.count ? "" : " and the build-ids", intact,
                leftover.size);
    } else if (!file->is_pipe_mode && !is_whole) {
        uint64_t whole = file->records_end - start;
        hw_warn(env,
                "%s: the file is cut short: %" PRIu64 " of its %" PRIu64
                " bytes of records (%.1f%%) are missing, and so are the build-ids; using the rest",
                input->name, whole - intact, whole, hw_percent(whole - intact, whole));
    } else {
        hw_warn_of_leftover(env, input->name, leftover);
    }
    file->consumed += size;
    if (!is_whole)
        file->end = start + size;
    else if (!hw_input_is_stored(input))
        HW_TRY(hw_perf_file_features(file, recording));
    HW_TRY(hw_perf_file_find_successor(file, &recording->has_successor));
    return is_whole && !recording->has_successor ? check_size(file, env) : NULL;
}
