// The general source of events: libyaml's, with each key joined to its value and aliases spelled
// out. The events of an anchored node are recorded as they pass, and an alias plays them again.
#include "base/remedy.h"
#include "base/text.h"
#include "bolt/yaml/events.h"

#include <yaml.h>

// Aliases may stand for this many events and bytes of text, and ALIAS_FACTOR more for each event
// that the file spells out.
enum { FREE_ALIAS_SIZE = 1 << 20, ALIAS_FACTOR = 4 };

struct span {
    size_t start, end; // in the recorded events
    bool is_open;
};

struct parser {
    struct hw_yaml_source source;
    yaml_parser_t libyaml;
    yaml_event_t raw;
    hw_error *read_error;
    uint64_t lines_fed, column_fed;

    struct level {
        bool is_mapping;
        uint32_t anchor; // an index in `spans`, or HW_NONE
    } levels[HW_YAML_MAX_NESTING];
    size_t depth;
    bool has_begun;
    struct hw_yaml_event event;

    struct hw_strings anchors;
    HW_VEC(struct span) spans; // for each anchor
    HW_VEC(struct hw_yaml_event) recorded, replayed;
    struct hw_arena texts;
    size_t open_anchors;
    uint64_t alias_size;
};

static void parser_free(struct parser *parser)
{
    yaml_event_delete(&parser->raw);
    yaml_parser_delete(&parser->libyaml);
    hw_strings_free(&parser->anchors);
    hw_vec_free(&parser->spans);
    hw_vec_free(&parser->recorded);
    hw_vec_free(&parser->replayed);
    hw_arena_free(&parser->texts);
}

// Gives libyaml no more than a line at a time, so that a bad byte, for which it knows only the
// offset, is on the last line fed.
static hw_error *feed_line(struct parser *parser, void *data, size_t size, size_t *got)
{
    struct hw_input *input = parser->source.input;
    HW_TRY(hw_input_fill(input, 1));
    size = HW_MIN(size, hw_input_available(input));
    const char *newline = memchr(input->next, '\n', size);
    HW_TRY(hw_input_read(input, data, newline ? (size_t)(newline + 1 - input->next) : size, got));
    parser->lines_fed += parser->column_fed == 0 && *got;
    parser->column_fed = newline ? 0 : parser->column_fed + *got;
    return parser->column_fed > HW_YAML_MAX_LINE ? hw_yaml_fail_long_line(input, parser->lines_fed)
                                                 : NULL;
}

static int feed(void *context, unsigned char *data, size_t size, size_t *got)
{
    struct parser *parser = context;
    parser->read_error = feed_line(parser, data, size, got);
    return !parser->read_error;
}

static hw_error *explain_failure(struct parser *parser)
{
    const yaml_parser_t *libyaml = &parser->libyaml;
    if (parser->read_error)
        return HW_TAKE(parser->read_error);
    if (libyaml->error == YAML_MEMORY_ERROR)
        return hw_out_of_memory();
    bool is_tab = libyaml->error == YAML_SCANNER_ERROR && *libyaml->buffer.pointer == '\t';
    uint64_t line = libyaml->error == YAML_READER_ERROR
                        ? parser->lines_fed
                        : HW_MIN(libyaml->problem_mark.line + 1, parser->lines_fed);
    if (is_tab)
        return hw_yaml_fail(parser->source.input, line, "YAML forbids tabs here; use spaces");
    if (!libyaml->context)
        return hw_yaml_fail(parser->source.input, line, "malformed YAML: %s", libyaml->problem);
    return hw_yaml_fail(parser->source.input, line, "malformed YAML: %s, %s from line %zu",
                        libyaml->problem, libyaml->context, libyaml->context_mark.line + 1);
}

static uint32_t raw_line(const struct parser *parser)
{
    return (uint32_t)HW_MIN(parser->raw.start_mark.line + 1, parser->lines_fed);
}

#define FAIL(parser, ...) hw_yaml_fail((parser)->source.input, raw_line(parser), __VA_ARGS__)

// Moves to the next raw event that begins or ends a node, or ends the stream.
static hw_error *advance(struct parser *parser)
{
    for (;;) {
        yaml_event_delete(&parser->raw);
        if (!yaml_parser_parse(&parser->libyaml, &parser->raw))
            return explain_failure(parser);
        if (parser->raw.type == YAML_DOCUMENT_END_EVENT) {
            parser->source.has_end_marker = !parser->raw.data.document_end.implicit;
        } else if (parser->raw.type == YAML_DOCUMENT_START_EVENT) {
            if (parser->has_begun)
                return hw_suggest(
                    HW_REMEDY_MERGE,
                    FAIL(parser,
                         "a second YAML document begins; profiles cannot be joined with cat"));
            parser->has_begun = true;
        } else if (parser->raw.type != YAML_STREAM_START_EVENT) {
            return NULL;
        }
    }
}

static struct hw_string raw_text(const struct parser *parser)
{
    return (struct hw_string){(const char *)parser->raw.data.scalar.value,
                              parser->raw.data.scalar.length};
}

// In a mapping, takes the key unless the mapping ends.
static hw_error *take_key(struct parser *parser)
{
    if (parser->depth == 0 || !parser->levels[parser->depth - 1].is_mapping ||
        parser->raw.type == YAML_MAPPING_END_EVENT)
        return NULL;
    if (parser->raw.type != YAML_SCALAR_EVENT)
        return FAIL(parser, "a key must be text");
    if (hw_word_is(raw_text(parser), "<<"))
        return FAIL(parser, "the merge key '<<' is not supported; write the entries out");
    parser->event.key = hw_yaml_find_key(&parser->source, raw_text(parser));
    return advance(parser);
}

// Sets `*anchor` to HW_NONE if `name` is NULL.
static hw_error *open_anchor(struct parser *parser, const yaml_char_t *name, uint32_t *anchor)
{
    *anchor = HW_NONE;
    if (!name)
        return NULL;
    HW_TRY(
        hw_strings_add(&parser->anchors, (const char *)name, strlen((const char *)name), anchor));
    HW_TRY(hw_vec_resize(&parser->spans, parser->anchors.items.count));
    if (parser->spans.at[*anchor].is_open)
        return FAIL(parser, "the anchor '%.60s' is defined inside itself", name);
    parser->spans.at[*anchor] = (struct span){.start = parser->recorded.count, .is_open = true};
    parser->open_anchors++;
    return NULL;
}

// Hands out the current event. `closed` is the anchor of the node that it ends, or HW_NONE.
static hw_error *deliver(struct parser *parser, uint32_t closed)
{
    parser->source.next = &parser->event;
    parser->source.end = &parser->event + 1;
    parser->source.event_count++;
    if (parser->open_anchors == 0)
        return NULL;
    struct hw_yaml_event kept = parser->event;
    if (kept.text.text)
        kept.text.text = HW_NEED(hw_arena_string(&parser->texts, kept.text.text, kept.text.size));
    HW_TRY(hw_vec_push(&parser->recorded, kept));
    if (closed != HW_NONE) {
        parser->spans.at[closed].end = parser->recorded.count;
        parser->spans.at[closed].is_open = false;
        parser->open_anchors--;
    }
    return NULL;
}

static hw_error *replay(struct parser *parser, const char *name)
{
    uint32_t anchor = hw_strings_find(&parser->anchors, name, strlen(name));
    if (anchor == HW_NONE || parser->spans.at[anchor].is_open)
        return FAIL(parser, "the alias '%.60s' names no finished node", name);
    struct span span = parser->spans.at[anchor];
    parser->replayed.count = 0;
    HW_TRY(
        hw_vec_append(&parser->replayed, parser->recorded.at + span.start, span.end - span.start));
    parser->replayed.at[0].key = parser->event.key;
    HW_EACH (event, &parser->replayed) {
        event->line = parser->event.line;
        parser->alias_size += 1 + event->text.size / sizeof *event;
    }
    if (parser->alias_size > FREE_ALIAS_SIZE + ALIAS_FACTOR * ++parser->source.event_count)
        return FAIL(parser, "aliases make the document more than %d times larger, the limit",
                    ALIAS_FACTOR);
    parser->source.next = parser->replayed.at;
    parser->source.end = parser->replayed.at + parser->replayed.count;
    return parser->open_anchors
               ? hw_vec_append(&parser->recorded, parser->replayed.at, parser->replayed.count)
               : NULL;
}

static hw_error *take_scalar(struct parser *parser)
{
    uint32_t anchor;
    HW_TRY(open_anchor(parser, parser->raw.data.scalar.anchor, &anchor));
    parser->event.text = raw_text(parser);
    hw_yaml_classify(&parser->event, parser->raw.data.scalar.style != YAML_PLAIN_SCALAR_STYLE);
    return deliver(parser, anchor);
}

static hw_error *open_collection(struct parser *parser, enum hw_yaml_type type,
                                 const yaml_char_t *anchor)
{
    if (parser->depth == HW_YAML_MAX_NESTING)
        return FAIL(parser, "the nesting is deeper than the limit of %d", HW_YAML_MAX_NESTING);
    struct level *level = &parser->levels[parser->depth++];
    level->is_mapping = type == HW_YAML_MAPPING;
    HW_TRY(open_anchor(parser, anchor, &level->anchor));
    parser->event.type = type;
    return deliver(parser, HW_NONE);
}

static hw_error *refill(struct hw_yaml_source *source)
{
    struct parser *parser = (struct parser *)source;
    HW_TRY(advance(parser));
    parser->event = (struct hw_yaml_event){.type = HW_YAML_END, .line = raw_line(parser)};
    HW_TRY(take_key(parser));
    const yaml_event_t *raw = &parser->raw;
    switch (raw->type) {
    case YAML_SCALAR_EVENT:
        return take_scalar(parser);
    case YAML_ALIAS_EVENT:
        return replay(parser, (const char *)raw->data.alias.anchor);
    case YAML_MAPPING_START_EVENT:
        return open_collection(parser, HW_YAML_MAPPING, raw->data.mapping_start.anchor);
    case YAML_SEQUENCE_START_EVENT:
        return open_collection(parser, HW_YAML_LIST, raw->data.sequence_start.anchor);
    default:
        return deliver(parser, parser->depth ? parser->levels[--parser->depth].anchor : HW_NONE);
    }
}

hw_error *hw_yaml_parse(struct hw_input *input, hw_yaml_consumer *consume, void *context)
{
    HW_SCOPED(parser_free) struct parser parser = {0};
    hw_yaml_source_init(&parser.source, input, refill);
    if (!yaml_parser_initialize(&parser.libyaml))
        return hw_out_of_memory();
    yaml_parser_set_input(&parser.libyaml, feed, &parser);
    return consume(&parser.source, context);
}
