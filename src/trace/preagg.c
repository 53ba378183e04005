#include "trace/preagg.h"

#include "base/sort.h"
#include "base/text.h"

// Room for the traces that a file is likely to have saves moving them.
enum { SHORT_LINE = 24, MOST_RESERVED = 1 << 18 };

struct reader {
    struct hw_line line;
    struct hw_build_id *build_id;
    struct hw_build_id_text own;
    struct hw_traces *traces;
    bool named_own, has_bare_addresses;
};

// Whether the text before the colon of a location names the binary.
static hw_error *read_owner(struct reader *reader, struct hw_string owner, bool *is_own)
{
    *is_own = owner.size > 0 && hw_word_is(owner, reader->own.text);
    if (*is_own || hw_word_is(owner, "X") || hw_word_is(owner, "x"))
        return NULL;
    struct hw_build_id id;
    if (!hw_build_id_parse(owner, &id))
        return hw_line_fail(&reader->line, "'%.*s' before the colon is neither X nor a build-id",
                            HW_WORD_ARGS(owner));
    if (reader->build_id->size == 0) {
        *reader->build_id = id;
        reader->own = hw_build_id_text(&id);
    }
    *is_own = hw_build_id_matches(reader->build_id, &id);
    if (*is_own)
        return NULL;
    uint32_t number;
    struct hw_build_id_text other = hw_build_id_text(&id);
    return hw_strings_add(&reader->traces->other_builds, other.text, owner.size, &number);
}

// Later versions of BOLT spell the reserved values -1, -2 and -3.
static bool parse_address(struct hw_string word, uint64_t *address)
{
    if (word.size != 2 || word.text[0] != '-' || word.text[1] < '1' || word.text[1] > '3')
        return hw_parse_hex(word, address);
    *address = 0 - (uint64_t)(word.text[1] - '0');
    return true;
}

static hw_error *read_location(struct reader *reader, const char *what, uint64_t *address)
{
    struct hw_line *line = &reader->line;
    if (hw_line_try_hex(line, address)) {
        reader->has_bare_addresses |= hw_is_address(*address);
        return NULL;
    }
    if (hw_line_done(line))
        return hw_line_hex(line, what, address);
    struct hw_string word = hw_line_word(line);
    if (parse_address(word, address)) {
        reader->has_bare_addresses |= hw_is_address(*address);
        return NULL;
    }
    const char *colon = memchr(word.text, ':', word.size);
    size_t owner_size = colon ? (size_t)(colon - word.text) : 0;
    if (!colon ||
        !parse_address((struct hw_string){colon + 1, word.size - owner_size - 1}, address))
        return hw_line_fail(line, "the %s '%.*s' is not a hexadecimal address", what,
                            HW_WORD_ARGS(word));
    bool is_own;
    HW_TRY(read_owner(reader, (struct hw_string){word.text, owner_size}, &is_own));
    reader->named_own |= is_own;
    if (!is_own && hw_is_address(*address))
        *address = HW_OUTSIDE;
    return NULL;
}

// `trace` holds the ends that the kind of record implies; those that are HW_OUTSIDE are read.
static hw_error *read_trace(struct reader *reader, char kind, struct hw_trace trace)
{
    struct hw_line *line = &reader->line;
    bool has_branch = trace.source == HW_OUTSIDE;
    if (has_branch)
        HW_TRY(read_location(reader, "branch source", &trace.source));
    HW_TRY(read_location(reader, has_branch ? "branch target" : "start", &trace.target));
    if (trace.end == HW_OUTSIDE)
        HW_TRY(read_location(reader, "end of the fall-through", &trace.end));
    HW_TRY(hw_line_count(line, "count", &trace.count));
    if (kind == 'B' || (has_branch && !hw_line_done(line)))
        HW_TRY(hw_line_count(line, "misprediction count", &trace.mispredicts));

    if (kind == 'R' && hw_is_address(trace.source))
        HW_TRY(hw_vec_push(&reader->traces->returns, trace.source));
    else if (kind == 'R')
        trace.source = HW_RETURN_FROM_OUTSIDE;
    return hw_traces_add(reader->traces, trace);
}

static hw_error *read_sample(struct reader *reader)
{
    uint64_t address, count;
    HW_TRY(read_location(reader, "address", &address));
    HW_TRY(hw_line_count(&reader->line, "count", &count));
    return hw_traces_add_sample(reader->traces, address, count);
}

static hw_error *read_event(struct reader *reader)
{
    if (hw_line_done(&reader->line))
        return hw_line_fail(&reader->line, "the line is cut short: the event's name is missing");
    uint32_t id;
    struct hw_string name = hw_line_word(&reader->line);
    if (memchr(name.text, '\0', name.size))
        return hw_line_fail(&reader->line, "the event's name contains a NUL byte");
    return hw_strings_add(&reader->traces->events, name.text, name.size, &id);
}

static hw_error *read_record(struct reader *reader)
{
    struct hw_string word = hw_line_word(&reader->line);
    char kind = word.size == 1 ? word.text[0] : '?';
    switch (kind) {
    case 'T':
    case 'R':
        return read_trace(reader, kind, (struct hw_trace){0});
    case 'B':
        return read_trace(reader, kind, (struct hw_trace){.end = HW_ABSENT});
    case 'F':
        return read_trace(reader, kind, (struct hw_trace){.source = HW_ABSENT});
    case 'f':
        return read_trace(reader, kind, (struct hw_trace){.source = HW_FROM_OUTSIDE});
    case 'r':
        return read_trace(reader, kind, (struct hw_trace){.source = HW_RETURN_FROM_OUTSIDE});
    case 'S':
        return read_sample(reader);
    case 'E':
        return read_event(reader);
    default:
        return hw_line_fail(&reader->line, "'%.*s' is not one of the records T R B F f r S E",
                            HW_WORD_ARGS(word));
    }
}

hw_error *hw_preagg_read(struct hw_input *input, struct hw_build_id *build_id,
                         struct hw_traces *traces)
{
    struct reader reader = {
        .build_id = build_id, .own = hw_build_id_text(build_id), .traces = traces};
    bool had_build_id = build_id->size > 0;
    HW_TRY(hw_vec_reserve(&traces->traces, HW_MIN(input->size / SHORT_LINE, MOST_RESERVED)));
    for (;;) {
        HW_TRY(hw_line_read(input, &reader.line));
        if (!reader.line.next)
            break;
        HW_TRY(read_record(&reader));
        HW_TRY(hw_line_finish(&reader.line));
        traces->stats.records++;
    }
    traces->names_own_build = reader.named_own;
    traces->has_bare_addresses = reader.has_bare_addresses;
    traces->vouched_for = had_build_id && reader.named_own && !reader.has_bare_addresses;
    return NULL;
}

struct writer {
    struct hw_buf *text;
    struct hw_build_id_text own;
};

static void put_location(const struct writer *writer, uint64_t address)
{
    hw_buf_putc(writer->text, ' ');
    if (address == HW_OUTSIDE) {
        hw_buf_puts(writer->text, "X:");
    } else if (hw_is_address(address) && writer->own.text[0]) {
        hw_buf_puts(writer->text, writer->own.text);
        hw_buf_putc(writer->text, ':');
    }
    hw_buf_hex(writer->text, address);
}

static void put_count(const struct writer *writer, uint64_t count, char end)
{
    hw_buf_putc(writer->text, ' ');
    hw_buf_decimal(writer->text, count);
    if (end)
        hw_buf_putc(writer->text, end);
}

static char kind_of(const struct hw_traces *traces, const struct hw_trace *trace)
{
    if (trace->source == HW_ABSENT)
        return 'F';
    if (trace->source == HW_FROM_OUTSIDE)
        return 'f';
    if (trace->source == HW_RETURN_FROM_OUTSIDE)
        return 'r';
    if (hw_sorted_has(&traces->returns, trace->source))
        return 'R';
    return trace->end == HW_ABSENT ? 'B' : 'T';
}

// Writes the traces of one branch. perf2bolt 22 takes mispredictions only in a B record, so one of
// those carries them for all.
static void put_branch(const struct writer *writer, const struct hw_traces *traces,
                       const struct hw_trace *first, const struct hw_trace *end)
{
    uint64_t rangeless = 0, mispredicts = 0;
    for (const struct hw_trace *trace = first; trace < end; trace++) {
        char kind = kind_of(traces, trace);
        hw_add(&mispredicts, trace->mispredicts);
        // Such a B record with a count of 0, once read, must not come back as another record.
        if (kind == 'B' || (trace->end == HW_ABSENT && trace->count == 0)) {
            rangeless = trace->count;
            continue;
        }
        hw_buf_putc(writer->text, kind);
        if (kind == 'T' || kind == 'R')
            put_location(writer, trace->source);
        put_location(writer, trace->target);
        put_location(writer, trace->end);
        put_count(writer, trace->count, '\n');
    }
    if (rangeless == 0 && mispredicts == 0)
        return;
    hw_buf_putc(writer->text, 'B');
    put_location(writer, first->source);
    put_location(writer, first->target);
    put_count(writer, rangeless, '\0');
    put_count(writer, mispredicts, '\n');
}

void hw_preagg_write(const struct hw_traces *traces, const struct hw_build_id *build_id,
                     struct hw_buf *text)
{
    struct writer writer = {text, hw_build_id_text(build_id)};
    if (traces->samples.count)
        HW_EACH (event, &traces->events.items)
            hw_buf_printf(text, "E %s\n", event->text);
    for (size_t first = 0, end; first < traces->traces.count; first = end) {
        end = hw_traces_branch_end(traces, first);
        put_branch(&writer, traces, traces->traces.at + first, traces->traces.at + end);
    }
    HW_EACH (sample, &traces->samples) {
        hw_buf_putc(text, 'S');
        put_location(&writer, sample->address);
        put_count(&writer, sample->count, '\n');
    }
}
