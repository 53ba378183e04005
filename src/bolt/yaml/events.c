#include "bolt/yaml/events.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const KEY_NAMES[] = {[HW_KEY_UNKNOWN] = "",
#define X(name, text) [HW_KEY_##name] = text,
                                        HW_YAML_KEYS(X)
#undef X
};

const char *hw_yaml_key_name(enum hw_yaml_key key)
{
    return KEY_NAMES[key];
}

hw_error *hw_yaml_fail(const struct hw_input *input, uint64_t line, const char *format, ...)
{
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    return hw_fail(HW_ERR_FORMAT, "%s:%" PRIu64 ": %s", input->name, line, cause);
}

hw_error *hw_yaml_fail_long_line(const struct hw_input *input, uint64_t line)
{
    return hw_yaml_fail(input, line, "the line is longer than the limit of %d bytes",
                        HW_YAML_MAX_LINE);
}

static uint64_t word_of(struct hw_string text)
{
    uint64_t word = 0;
    HW_EACH_OF (c, text.text, text.size)
        word = hw_yaml_extend_word(word, *c);
    return word;
}

// The slot that holds the key, or the free one where it would go.
static struct hw_yaml_key_slot *slot_for(struct hw_yaml_source *source, struct hw_string text)
{
    size_t i = hw_yaml_slot_of(word_of(text));
    while (source->keys[i].key && !hw_word_is(text, KEY_NAMES[source->keys[i].key]))
        i = (i + 1) % HW_YAML_KEY_SLOTS;
    return &source->keys[i];
}

void hw_yaml_source_init(struct hw_yaml_source *source, struct hw_input *input,
                         hw_error *(*refill)(struct hw_yaml_source *source))
{
    *source = (struct hw_yaml_source){.input = input, .refill = refill};
    for (size_t key = 1; key < HW_KEY_COUNT; key++) {
        struct hw_string text = {KEY_NAMES[key], strlen(KEY_NAMES[key])};
        *slot_for(source, text) = (struct hw_yaml_key_slot){word_of(text), (uint8_t)key};
    }
}

enum hw_yaml_key hw_yaml_find_key(struct hw_yaml_source *source, struct hw_string text)
{
    // A tool that follows YAML 1.1 takes the key `off` for a boolean, and writes it back as one.
    enum hw_yaml_key key = hw_word_is(text, "false") ? HW_KEY_OFF : slot_for(source, text)->key;
    if (key == HW_KEY_UNKNOWN && !*source->first_unknown_key)
        snprintf(source->first_unknown_key, sizeof source->first_unknown_key, "%.*s",
                 HW_WORD_ARGS(text));
    return key;
}

// A leading zero means octal to some tools and nothing to others, so it makes no number here.
static bool parse_number(struct hw_string text, uint64_t *number)
{
    if (text.size < 2 || text.text[0] != '0')
        return hw_parse_decimal(text, number);
    return (text.text[1] | 0x20) == 'x' && hw_parse_hex(text, number);
}

void hw_yaml_classify(struct hw_yaml_event *scalar, bool is_quoted)
{
    struct hw_string text = scalar->text;
    if (parse_number(text, &scalar->number))
        scalar->type = HW_YAML_NUMBER;
    else if (!is_quoted && (text.size == 0 || hw_word_is(text, "~") || hw_word_is(text, "null")))
        scalar->type = HW_YAML_NULL;
    else
        scalar->type = HW_YAML_TEXT;
}
