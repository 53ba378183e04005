#include "bolt/yaml/reader.h"

#include "base/text.h"

#include <stdio.h>
#include <strings.h>

// Such as "the value of 'cnt'".
static const char *subject(const struct hw_yaml_event *event, char (*space)[64])
{
    if (event->key == HW_KEY_UNKNOWN)
        return "the item";
    snprintf(*space, sizeof *space, "the value of '%s'", hw_yaml_key_name(event->key));
    return *space;
}

hw_error *hw_yaml_unexpected(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                             const char *expected)
{
    static const char *const found[] = {[HW_YAML_END] = "nothing",
                                        [HW_YAML_MAPPING] = "a mapping",
                                        [HW_YAML_LIST] = "a list",
                                        [HW_YAML_NULL] = "nothing"};
    char space[64];
    if (event->type < HW_COUNT(found))
        return HW_YAML_FAIL(reader, event->line, "%s must be %s, and is %s", subject(event, &space),
                            expected, found[event->type]);
    return HW_YAML_FAIL(reader, event->line, "%s must be %s, and is '%.*s'", subject(event, &space),
                        expected, HW_WORD_ARGS(event->text));
}

hw_error *hw_yaml_bad_number(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                             uint64_t limit)
{
    if (event->type == HW_YAML_TEXT && event->text.size && *event->text.text == '-')
        return hw_yaml_unexpected(reader, event, "a number that is not negative");
    char expected[64];
    snprintf(expected, sizeof expected, "a whole number up to the limit of %" PRIu64, limit);
    return hw_yaml_unexpected(reader, event, expected);
}

hw_error *hw_yaml_skip(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    struct hw_profile *profile = reader->profile;
    if (!profile->warning)
        profile->warning = HW_NEED(hw_arena_printf(
            &profile->arena, "%s:%" PRIu32 ": the unknown key '%s' is ignored, like any others",
            reader->source->input->name, event->line,
            event->key ? hw_yaml_key_name(event->key) : reader->source->first_unknown_key));
    for (size_t depth = 0;;) {
        depth += event->type == HW_YAML_MAPPING || event->type == HW_YAML_LIST;
        depth -= event->type == HW_YAML_END;
        if (depth == 0)
            return NULL;
        HW_TRY(hw_yaml_next(reader, &event));
    }
}

hw_error *hw_yaml_text(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                       struct hw_string *text)
{
    if (event->type < HW_YAML_NULL)
        return hw_yaml_unexpected(reader, event, "text");
    *text = event->type == HW_YAML_NULL ? (struct hw_string){"", 0} : event->text;
    if (text->size > HW_MAX_LINE)
        return HW_YAML_FAIL(reader, event->line, "the text is longer than the limit of %d bytes",
                            HW_MAX_LINE);
    if (memchr(text->text, '\0', text->size))
        return HW_YAML_FAIL(reader, event->line, "the text contains a NUL byte");
    return NULL;
}

hw_error *hw_yaml_bool(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                       bool *value)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; event->type == HW_YAML_TEXT && i < HW_COUNT(spellings); i++) {
        if (event->text.size == strlen(spellings[i]) &&
            strncasecmp(event->text.text, spellings[i], event->text.size) == 0) {
            *value = i % 2;
            return NULL;
        }
    }
    return hw_yaml_unexpected(reader, event, "true or false");
}
