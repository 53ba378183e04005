// The header of a YAML profile. What it leaves out means what it meant to the first BOLT.
#include "base/text.h"
#include "bolt/yaml/reader.h"

// Leaves `*string` NULL for text that says nothing.
static hw_error *read_string(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                             const char **string)
{
    struct hw_string text;
    HW_TRY(hw_yaml_text(reader, event, &text));
    if (text.size && !(event->key == HW_KEY_BUILD_ID && hw_word_is(text, "<unknown>")))
        *string = HW_NEED(hw_arena_string(&reader->profile->arena, text.text, text.size));
    return NULL;
}

static hw_error *read_flag(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                           void *target)
{
    enum hw_profile_kind *kind = target, named = HW_PROFILE_SAMPLES;
    struct hw_string flag;
    HW_TRY(hw_yaml_text(reader, event, &flag));
    if (hw_word_is(flag, "memevent")) // YAML has no place for memory events
        return NULL;
    if (hw_word_is(flag, "lbr"))
        named = HW_PROFILE_BRANCHES;
    else if (!hw_word_is(flag, "sample"))
        return hw_yaml_unexpected(reader, event, "lbr, sample or memevent");
    if (*kind != HW_PROFILE_EMPTY && *kind != named)
        return HW_YAML_FAIL(reader, event->line, "a profile cannot be both lbr and sample");
    *kind = named;
    return NULL;
}

// BOLT separates events with commas. The writer here uses spaces, and semicolons for the commas
// within an event's slashes.
static hw_error *read_events(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    struct hw_string text;
    HW_TRY(hw_yaml_text(reader, event, &text));
    char *names = HW_NEED(hw_arena_string(&reader->profile->arena, text.text, text.size));
    bool within_slashes = false;
    HW_EACH_OF (c, names, text.size) {
        within_slashes ^= *c == '/';
        if (*c == ';')
            *c = ',';
        else if (*c == ',' && !within_slashes)
            *c = ' ';
    }
    uint32_t id;
    for (char *rest, *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        HW_TRY(hw_strings_add(&reader->profile->events, name, strlen(name), &id));
    return NULL;
}

static hw_error *read_hash_function(struct hw_yaml_reader *reader,
                                    const struct hw_yaml_event *event)
{
    struct hw_string name;
    HW_TRY(hw_yaml_text(reader, event, &name));
    reader->profile->has_std_hashes = hw_word_is(name, "std-hash");
    if (reader->profile->has_std_hashes || hw_word_is(name, "xxh3"))
        return NULL;
    return hw_yaml_unexpected(reader, event, "xxh3 or std-hash");
}

static hw_error *read_entry(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                            void *target)
{
    struct hw_profile *profile = target;
    switch (event->key) {
    case HW_KEY_VERSION:
        if (event->type != HW_YAML_NUMBER || event->number != 1)
            return hw_yaml_unexpected(reader, event, "1, the only version that is supported");
        return NULL;
    case HW_KEY_BINARY_NAME:
        return read_string(reader, event, &profile->binary_name);
    case HW_KEY_BUILD_ID:
        return read_string(reader, event, &profile->build_id);
    case HW_KEY_FLAGS:
        return hw_yaml_list(reader, event, read_flag, &profile->kind);
    case HW_KEY_ORIGIN:
        return read_string(reader, event, &profile->origin);
    case HW_KEY_EVENT_NAMES:
        return read_events(reader, event);
    case HW_KEY_DFS_ORDER:
        return hw_yaml_bool(reader, event, &profile->dfs_order);
    case HW_KEY_HASH_FUNC:
        return read_hash_function(reader, event);
    default:
        return hw_yaml_skip(reader, event);
    }
}

hw_error *hw_yaml_read_header(struct hw_yaml_reader *reader, const struct hw_yaml_event *event)
{
    struct hw_profile *profile = reader->profile;
    profile->dfs_order = profile->has_std_hashes = true;
    return hw_yaml_mapping(reader, event,
                           HW_KEY_BIT(VERSION) | HW_KEY_BIT(BINARY_NAME) | HW_KEY_BIT(FLAGS),
                           read_entry, profile);
}
