// An fdata line is a header, or one or two locations and then counts. A location is a digit, a name
// and an offset. Most names repeat the one before them, and then cost one comparison.
#include "base/text.h"
#include "bolt/formats.h"

enum { SHORT_LINE = 64 }; // in bytes; room for as many records saves moving them

enum end { SOURCE, TARGET };

struct reader {
    struct hw_input *input;
    struct hw_profile *profile;
    struct hw_line line;
    struct hw_buf unescaped;
    uint32_t source; // the function in which the last line began, unless its name has escapes
    struct hw_string source_name;
    bool has_records;
};

static void reader_free(struct reader *reader)
{
    hw_buf_free(&reader->unescaped);
}

static void skip_blanks(struct hw_line *line, const char *from)
{
    while (from < line->end && hw_is_blank(*from))
        from++;
    line->next = from;
}

// A backslash at the end of a line puts a newline in the name, which goes on in the next line.
static hw_error *continue_name(struct reader *reader, bool *has_ended)
{
    hw_buf_putc(&reader->unescaped, '\n');
    HW_TRY(hw_input_fill(reader->input, 1));
    *has_ended = hw_is_blank(*reader->input->next);
    HW_TRY(hw_line_read(reader->input, &reader->line));
    if (!reader->line.next)
        return hw_line_fail(&reader->line, "the line is cut short: it ends in a backslash");
    if (reader->unescaped.size > HW_MAX_LINE)
        return hw_line_fail(&reader->line, "the name is longer than the limit of %d bytes",
                            HW_MAX_LINE);
    return NULL;
}

static hw_error *unescape(struct reader *reader)
{
    struct hw_line *line = &reader->line;
    reader->unescaped.size = 0;
    for (bool has_ended = false;
         !has_ended && line->next < line->end && !hw_is_blank(*line->next);) {
        if (*line->next == '\\' && ++line->next == line->end)
            HW_TRY(continue_name(reader, &has_ended));
        else if (*line->next == '\0')
            return hw_line_fail(line, "a name contains a NUL byte");
        else
            hw_buf_putc(&reader->unescaped, *line->next++);
    }
    return hw_buf_check(&reader->unescaped);
}

// Takes the next word, in which a backslash makes the following character an ordinary one.
static hw_error *take_escaped(struct reader *reader, struct hw_string *word)
{
    struct hw_line *line = &reader->line;
    *word = (struct hw_string){line->next, strcspn(line->next, " \t\r\n\\")};
    const char *end = line->next + word->size;
    if (end < line->end && !hw_is_blank(*end)) {
        HW_TRY(unescape(reader));
        *word = (struct hw_string){reader->unescaped.data, reader->unescaped.size};
        end = line->next;
    }
    skip_blanks(line, end);
    return NULL;
}

// Takes the next word if it is, to the byte, the name that the last line began with.
static bool take_repeated_name(struct reader *reader)
{
    struct hw_line *line = &reader->line;
    struct hw_string name = reader->source_name;
    if (!name.text || name.size >= (size_t)(line->end - line->next) ||
        line->next[name.size] != ' ' || memcmp(line->next, name.text, name.size) != 0)
        return false;
    skip_blanks(line, line->next + name.size);
    return true;
}

static hw_error *read_func(struct reader *reader, enum end end, uint32_t *func)
{
    if (take_repeated_name(reader)) {
        *func = reader->source;
        return NULL;
    }
    struct hw_strings *funcs = &reader->profile->funcs;
    struct hw_string name;
    HW_TRY(take_escaped(reader, &name));
    HW_TRY(hw_strings_add(funcs, name.text, name.size, func));
    if (end == SOURCE && name.text != reader->unescaped.data) {
        reader->source = *func;
        reader->source_name = funcs->items.at[*func];
    }
    return NULL;
}

// `outside` is the digit of a location without a symbol. The two above it mean a global and a local
// symbol, which BOLT no longer tells apart.
static hw_error *read_location(struct reader *reader, char outside, enum end end,
                               struct hw_location *location)
{
    struct hw_line *line = &reader->line;
    if (hw_line_done(line))
        return hw_line_fail(line, "the line is cut short: the second location is missing");
    struct hw_string digit = hw_line_word(line), ignored;
    if (digit.size != 1 || *digit.text < outside || *digit.text > outside + 2)
        return hw_line_fail(line, "a location begins with %c, %c or %c here, not with '%.*s'",
                            outside, outside + 1, outside + 2, HW_WORD_ARGS(digit));
    if (line->next == line->end)
        return hw_line_fail(line, "the line is cut short: the name is missing");
    location->func = HW_NONE;
    HW_TRY(*digit.text == outside ? take_escaped(reader, &ignored)
                                  : read_func(reader, end, &location->func));
    return hw_line_hex(line, "offset", &location->offset);
}

static hw_error *read_branch(struct reader *reader)
{
    struct hw_branch_record branch;
    HW_TRY(read_location(reader, '0', SOURCE, &branch.from));
    HW_TRY(read_location(reader, '0', TARGET, &branch.to));
    HW_TRY(hw_line_count(&reader->line, "number of mispredictions", &branch.mispredicts));
    HW_TRY(hw_line_count(&reader->line, "count", &branch.count));
    return hw_vec_push(&reader->profile->branches, branch);
}

static hw_error *read_sample(struct reader *reader)
{
    struct hw_sample_record sample;
    HW_TRY(read_location(reader, '0', SOURCE, &sample.at));
    HW_TRY(hw_line_count(&reader->line, "count", &sample.count));
    return hw_vec_push(&reader->profile->samples, sample);
}

static hw_error *read_memory(struct reader *reader)
{
    struct hw_memory_record access;
    HW_TRY(read_location(reader, '3', SOURCE, &access.code));
    HW_TRY(read_location(reader, '3', TARGET, &access.data));
    HW_TRY(hw_line_count(&reader->line, "count", &access.count));
    return hw_vec_push(&reader->profile->memory, access);
}

static hw_error *read_record(struct reader *reader)
{
    reader->has_records = true;
    if (*reader->line.next >= '3')
        return read_memory(reader);
    if (reader->profile->kind == HW_PROFILE_SAMPLES)
        return read_sample(reader);
    reader->profile->kind = HW_PROFILE_BRANCHES;
    return read_branch(reader);
}

static hw_error *read_events(struct reader *reader)
{
    while (!hw_line_done(&reader->line)) {
        struct hw_string event;
        uint32_t id;
        HW_TRY(take_escaped(reader, &event));
        if (reader->has_records &&
            hw_strings_find(&reader->profile->events, event.text, event.size) == HW_NONE)
            return hw_line_fail(&reader->line, "the lines above are not samples of '%.*s'",
                                HW_WORD_ARGS(event));
        HW_TRY(hw_strings_add(&reader->profile->events, event.text, event.size, &id));
    }
    return NULL;
}

// Files that were joined with cat repeat their headers, which must then say nothing new.
static hw_error *read_header(struct reader *reader)
{
    struct hw_profile *profile = reader->profile;
    struct hw_string word = hw_line_word(&reader->line);
    bool is_no_lbr = hw_word_is(word, "no_lbr");
    if (!is_no_lbr && !hw_word_is(word, "boltedcollection"))
        return hw_line_fail(&reader->line, "'%.*s' begins neither a header nor a record of fdata",
                            HW_WORD_ARGS(word));
    bool is_known = is_no_lbr ? profile->kind == HW_PROFILE_SAMPLES : profile->is_translated;
    if (reader->has_records && !is_known)
        return hw_line_fail(&reader->line, "the header '%.*s' must come before all records",
                            HW_WORD_ARGS(word));
    if (is_no_lbr)
        profile->kind = HW_PROFILE_SAMPLES;
    else
        profile->is_translated = true;
    return is_no_lbr ? read_events(reader) : NULL;
}

hw_error *hw_fdata_parse(struct hw_input *input, struct hw_profile *profile)
{
    HW_SCOPED(reader_free) struct reader reader = {.input = input, .profile = profile};
    size_t sort_at = 1 << 20; // so that memory follows the distinct records
    HW_TRY(hw_vec_reserve(&profile->branches, HW_MIN(input->size / SHORT_LINE, sort_at)));
    for (;;) {
        HW_TRY(hw_line_read(input, &reader.line));
        if (!reader.line.next)
            return NULL;
        bool is_record = *reader.line.next >= '0' && *reader.line.next <= '5';
        HW_TRY(is_record ? read_record(&reader) : read_header(&reader));
        HW_TRY(hw_line_finish(&reader.line));
        if (hw_profile_record_count(profile) == sort_at) {
            HW_TRY(hw_profile_sort(profile));
            sort_at = HW_MAX(sort_at, 2 * hw_profile_record_count(profile));
        }
    }
}

hw_error *hw_fdata_read(struct hw_input *input, struct hw_profile *profile)
{
    HW_TRY(hw_fdata_parse(input, profile));
    return hw_profile_sort(profile);
}
