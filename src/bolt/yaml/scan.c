// The fast source of events. In BOLT's layout every line is `KEY:`, `KEY: VALUE` or `- KEY: VALUE`,
// and a value ends on its line, so a line is scanned with no state but a stack of indents.
//
// The scanner never judges YAML to be wrong. At anything outside this subset it gives up, and
// libyaml gets the file. Functions that scan return where they stopped, or NULL to give up. Every
// line ends in a newline or a NUL, at which every loop stops.
#include "bolt/yaml/events.h"

#include "base/text.h"

enum { MAX_LEVELS = 8, BATCH = 512, MAX_LINE_EVENTS = 1 << 21 };

struct scanner {
    struct hw_yaml_source source;
    HW_VEC(struct hw_yaml_event) events;
    struct hw_arena unescaped;
    const char *lines_end; // behind the last whole line in the input's window
    uint32_t line;

    struct level {
        size_t indent;
        bool is_list;
    } levels[MAX_LEVELS];
    size_t depth;
    bool awaits_value; // the last event is a key whose value begins on the next line
    bool has_begun, gave_up;
};

static void scanner_free(struct scanner *scanner)
{
    hw_vec_free(&scanner->events);
    hw_arena_free(&scanner->unescaped);
}

enum { IN_WORD = 1, IN_KEY = 2, IN_PLAIN = 4, ANYWHERE = IN_WORD | IN_KEY | IN_PLAIN };

// clang-format off
static const uint8_t CLASSES[256] = {
    ['0' ... '9'] = ANYWHERE, ['a' ... 'z'] = ANYWHERE, ['A' ... 'Z'] = ANYWHERE, ['_'] = ANYWHERE,
    ['-'] = IN_KEY | IN_PLAIN, ['.'] = IN_PLAIN, [','] = IN_PLAIN, ['^'] = IN_PLAIN,
    [' '] = IN_PLAIN,
};
// clang-format on

static inline bool is(char c, unsigned class)
{
    return CLASSES[(uint8_t)c] & class;
}

static inline const char *skip_spaces(const char *at)
{
    while (*at == ' ')
        at++;
    return at;
}

// Half of a file is indents and padding, which this skips eight bytes at a time.
static inline const char *skip_padding(const struct scanner *scanner, const char *at)
{
    for (; scanner->lines_end - at >= 8; at += 8) {
        uint64_t others = hw_load64(at) ^ 0x2020202020202020;
        if (others)
            return at + __builtin_ctzll(others) / 8;
    }
    return skip_spaces(at);
}

static bool grow(struct scanner *scanner)
{
    if (scanner->events.count >= MAX_LINE_EVENTS)
        return false;
    HW_AUTO(hw_error_free) hw_error *no_memory = hw_vec_reserve(&scanner->events, BATCH);
    return !no_memory;
}

static inline struct hw_yaml_event *emit(struct scanner *scanner, enum hw_yaml_type type,
                                         enum hw_yaml_key key)
{
    if (scanner->events.count == scanner->events.capacity && !grow(scanner))
        return NULL;
    struct hw_yaml_event *event = &scanner->events.at[scanner->events.count++];
    event->type = type;
    event->key = key;
    event->line = scanner->line;
    return event;
}

// Takes `KEY:`.
static inline const char *scan_key(struct scanner *scanner, const char *start,
                                   enum hw_yaml_key *key)
{
    const char *at = start;
    uint64_t word = 0;
    for (; is(*at, IN_KEY); at++)
        word = hw_yaml_extend_word(word, *at);
    if (*at != ':' || !is(*start, IN_WORD))
        return NULL;
    *key =
        hw_yaml_find_word(&scanner->source, (struct hw_string){start, (size_t)(at - start)}, word);
    return at + 1;
}

// Copies text with `\\`, `\"`, `\xNN` and `\uNNNN` undone. Returns the end of the copy.
static char *unescape(char *to, const char *at, const char *end)
{
    while (at < end) {
        size_t digits = at[0] != '\\' ? 0 : at[1] == 'x' ? 2 : at[1] == 'u' ? 4 : 0;
        uint64_t code;
        if (digits == 0) {
            if (*at == '\\' && *++at != '\\' && *at != '"')
                return NULL;
            *to++ = *at++;
            continue;
        }
        if (strspn(at + 2, "0123456789ABCDEFabcdef") < digits ||
            !hw_parse_hex((struct hw_string){at + 2, digits}, &code) || code >> 11 == 0x1b)
            return NULL;
        size_t tail = (code >= 0x80) + (code >= 0x800); // bytes of UTF-8 after the first
        *to++ = (char)(tail ? 0xff80 >> tail | code >> 6 * tail : code);
        while (tail-- > 0)
            *to++ = (char)(0x80 | (code >> 6 * tail & 0x3f));
        at += 2 + digits;
    }
    return to;
}

static char *undouble_quotes(char *to, const char *at, const char *end)
{
    for (; at < end; at += 1 + (*at == '\''))
        *to++ = *at;
    return to;
}

static const char *scan_quoted(struct scanner *scanner, const char *at,
                               struct hw_yaml_event *scalar)
{
    const char quote = *at++, escape = quote == '"' ? '\\' : quote, *start = at;
    bool has_escapes = false;
    for (;; at++) {
        if (*at == escape && (quote == '"' || at[1] == quote))
            has_escapes = *++at;
        else if (*at == quote)
            break;
        if ((uint8_t)*at < ' ')
            return NULL;
    }
    scalar->text = (struct hw_string){start, (size_t)(at - start)};
    if (has_escapes) {
        char *copy = hw_arena_new(&scanner->unescaped, char, scalar->text.size);
        char *end = !copy ? NULL : (quote == '"' ? unescape : undouble_quotes)(copy, start, at);
        if (!end)
            return NULL;
        scalar->text = (struct hw_string){copy, (size_t)(end - copy)};
    }
    hw_yaml_classify(scalar, true);
    return at + 1;
}

// Between brackets a scalar is one word; elsewhere it may have more characters, and inner spaces.
static inline const char *scan_plain(const char *start, unsigned class,
                                     struct hw_yaml_event *scalar)
{
    const char *at = start;
    uint64_t number = 0;
    for (unsigned digit; (digit = (unsigned)(*at - '0')) < 10; at++)
        number = number * 10 + digit;
    size_t digits = (size_t)(at - start);
    if (!is(*at, class) && (digits == 1 || (digits - 1 < 18 && *start != '0'))) {
        scalar->text = (struct hw_string){start, digits};
        scalar->number = number;
        return at;
    }
    if (!is(*start, IN_WORD) && *start != '.')
        return NULL;
    while (is(*at, class))
        at++;
    while (at > start && at[-1] == ' ')
        at--;
    scalar->text = (struct hw_string){start, (size_t)(at - start)};
    hw_yaml_classify(scalar, false);
    return at;
}

static const char *scan_brackets(struct scanner *scanner, const char *at, bool is_mapping,
                                 size_t depth);

__attribute__((always_inline)) static inline const char *
scan_value(struct scanner *scanner, const char *at, enum hw_yaml_key key, size_t depth)
{
    struct hw_yaml_event *event = emit(scanner, HW_YAML_NUMBER, key);
    if (!event)
        return NULL;
    if (*at == '[' || *at == '{') {
        event->type = *at == '{' ? HW_YAML_MAPPING : HW_YAML_LIST;
        return scan_brackets(scanner, skip_spaces(at + 1), *at == '{', depth + 1);
    }
    if (*at == '\'' || *at == '"')
        return scan_quoted(scanner, at, event);
    return scan_plain(at, depth ? IN_WORD : IN_PLAIN, event);
}

static const char *scan_brackets(struct scanner *scanner, const char *at, bool is_mapping,
                                 size_t depth)
{
    const char closing = is_mapping ? '}' : ']';
    if (depth > MAX_LEVELS)
        return NULL;
    while (*at != closing) {
        enum hw_yaml_key key = HW_KEY_UNKNOWN;
        if (is_mapping && (!(at = scan_key(scanner, at, &key)) || *at++ != ' '))
            return NULL;
        if (!(at = scan_value(scanner, at, key, depth)))
            return NULL;
        if (at[0] == ',' && at[1] == ' ')
            at += 2;
        else if (*(at = skip_spaces(at)) != closing)
            return NULL;
    }
    return emit(scanner, HW_YAML_END, HW_KEY_UNKNOWN) ? at + 1 : NULL;
}

// Takes white space, a comment and the newline.
static inline const char *scan_line_end(const struct scanner *scanner, const char *at,
                                        bool may_be_comment)
{
    if (*at == '\n')
        return at + 1;
    for (; *at == ' ' || *at == '\t'; at++)
        may_be_comment = true;
    if (may_be_comment && *at == '#')
        at += strcspn(at, "\r\n");
    at += *at == '\r';
    return *at == '\n' ? at + 1 : at == scanner->lines_end ? at : NULL;
}

static inline bool open_level(struct scanner *scanner, size_t indent, bool is_list)
{
    if (scanner->depth == MAX_LEVELS)
        return false;
    scanner->levels[scanner->depth++] = (struct level){indent, is_list};
    return true;
}

// Closes the collections that are indented by `indent` or more.
static inline bool close_levels(struct scanner *scanner, size_t indent)
{
    for (; scanner->depth && scanner->levels[scanner->depth - 1].indent >= indent; scanner->depth--)
        if (!emit(scanner, HW_YAML_END, HW_KEY_UNKNOWN))
            return false;
    return true;
}

// Makes the collection that a line belongs to the innermost one.
static inline bool enter_level(struct scanner *scanner, size_t indent, bool is_list)
{
    if (!scanner->awaits_value && !close_levels(scanner, indent + 1))
        return false;
    const struct level *innermost = scanner->depth ? &scanner->levels[scanner->depth - 1] : NULL;
    if (!scanner->awaits_value)
        return innermost && innermost->indent == indent && innermost->is_list == is_list;
    scanner->awaits_value = false;
    hw_vec_last(&scanner->events)->type = is_list ? HW_YAML_LIST : HW_YAML_MAPPING;
    return (!innermost || indent > innermost->indent) && open_level(scanner, indent, is_list);
}

static inline const char *scan_entry(struct scanner *scanner, const char *at, size_t indent)
{
    bool is_item = at[0] == '-' && at[1] == ' ';
    if (!enter_level(scanner, indent, is_item))
        return NULL;
    if (is_item &&
        !(emit(scanner, HW_YAML_MAPPING, HW_KEY_UNKNOWN) && open_level(scanner, indent + 2, false)))
        return NULL;
    enum hw_yaml_key key;
    const char *colon_end = scan_key(scanner, at + (is_item ? 2 : 0), &key);
    if (!colon_end)
        return NULL;
    at = skip_padding(scanner, colon_end);
    if (at > colon_end && *at > ' ' && *at != '#') {
        at = scan_value(scanner, at, key, 0);
        return at ? scan_line_end(scanner, at, false) : NULL;
    }
    scanner->awaits_value = true;
    return emit(scanner, HW_YAML_MAPPING, key) ? scan_line_end(scanner, colon_end, false) : NULL;
}

// A line that is not inside the document: "---" before it, "..." behind it, or a blank one.
static const char *scan_frame(struct scanner *scanner, const char *at)
{
    if (scanner->line == 1 && hw_starts_with(at, "\xef\xbb\xbf"))
        at += 3;
    if (!scanner->has_begun && hw_starts_with(at, "---")) {
        scanner->has_begun = scanner->awaits_value = true;
        return emit(scanner, HW_YAML_MAPPING, HW_KEY_UNKNOWN)
                   ? scan_line_end(scanner, at + 3, false)
                   : NULL;
    }
    if (scanner->depth && !scanner->awaits_value && hw_starts_with(at, "...")) {
        scanner->source.has_end_marker = true;
        return close_levels(scanner, 0) ? scan_line_end(scanner, at + 3, false) : NULL;
    }
    return scan_line_end(scanner, at, true);
}

static inline const char *scan_line(struct scanner *scanner, const char *start)
{
    scanner->line++;
    const char *at = skip_padding(scanner, start);
    if (is(*at, IN_KEY) && (scanner->depth || scanner->awaits_value))
        return scan_entry(scanner, at, (size_t)(at - start));
    return scan_frame(scanner, start);
}

// Reads on until the window holds a whole line, or all that is left.
static hw_error *fill_lines(struct scanner *scanner)
{
    struct hw_input *input = scanner->source.input;
    const char *newline;
    while (!(newline = memrchr(input->next, '\n', hw_input_available(input))) && !input->at_end) {
        size_t size = hw_input_available(input);
        if (size > HW_YAML_MAX_LINE)
            return hw_yaml_fail_long_line(input, scanner->line + 1);
        HW_TRY(hw_input_fill(input, HW_MIN(2 * size, HW_YAML_MAX_LINE) + 1));
    }
    scanner->lines_end = newline ? newline + 1 : input->end;
    return NULL;
}

static hw_error *give_up(struct scanner *scanner)
{
    scanner->gave_up = true;
    return hw_yaml_fail(scanner->source.input, scanner->line, "this is not BOLT's layout");
}

// An event that awaits its value is kept back for the next batch.
static size_t finished_events(const struct scanner *scanner)
{
    return scanner->events.count - scanner->awaits_value;
}

static hw_error *scan_batch(struct scanner *scanner)
{
    struct hw_input *input = scanner->source.input;
    if (input->next == scanner->lines_end)
        HW_TRY(fill_lines(scanner));
    if (input->next == input->end)
        return scanner->source.has_end_marker && emit(scanner, HW_YAML_END, HW_KEY_UNKNOWN)
                   ? NULL
                   : give_up(scanner);
    const char *at = input->next;
    while (at != scanner->lines_end && scanner->events.count < BATCH)
        if (!(at = scan_line(scanner, at)))
            return give_up(scanner);
    input->next = at;
    return NULL;
}

static hw_error *refill(struct hw_yaml_source *source)
{
    struct scanner *scanner = (struct scanner *)source;
    if (scanner->awaits_value)
        scanner->events.at[0] = *hw_vec_last(&scanner->events);
    scanner->events.count = scanner->awaits_value;
    hw_arena_reset(&scanner->unescaped);
    while (finished_events(scanner) == 0)
        HW_TRY(scan_batch(scanner));
    source->next = scanner->events.at;
    source->end = source->next + finished_events(scanner);
    source->event_count += finished_events(scanner);
    return NULL;
}

hw_error *hw_yaml_scan(struct hw_input *input, hw_yaml_consumer *consume, void *context,
                       bool *gave_up)
{
    HW_SCOPED(scanner_free) struct scanner scanner = {.lines_end = input->next};
    hw_yaml_source_init(&scanner.source, input, refill);
    hw_error *error = consume(&scanner.source, context);
    *gave_up = scanner.gave_up;
    return error;
}
