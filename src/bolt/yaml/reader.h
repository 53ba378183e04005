// The state of the schema reader, and the words that it is written in. The schema is a function for
// each kind of mapping, which takes one entry at a time and in any order. What refers to another
// part of the file is checked when that part must have been seen.
#pragma once

#include "base/sort.h"
#include "bolt/profile.h"
#include "bolt/yaml/events.h"

// The largest number that a function has used as an id of something, plus one, and where.
struct hw_yaml_id_bound {
    uint64_t count;
    uint32_t line;
};

// A tree whose nodes hold, in place of a GUID, a position in the table at the end of the file.
struct hw_yaml_indexed_tree {
    uint32_t yaml_func, line;
};

struct hw_yaml_reader {
    struct hw_yaml_source *source;
    struct hw_profile *profile;

    // The block being read.
    HW_VEC(struct hw_yaml_edge) edges;
    HW_VEC(struct hw_yaml_call) calls;
    HW_VEC(struct hw_yaml_call) placed_probes; // the explicit tree form's call probes
    HW_VEC(struct hw_yaml_probe) probes;
    hw_u32_vec item_nodes;

    // The function being read.
    HW_VEC(struct hw_yaml_block) blocks;
    HW_VEC(struct hw_inline_node) nodes;
    struct hw_yaml_id_bound block_ids, node_ids;
    struct hw_map flat_nodes; // in the flat form, from a GUID to its index in `flat_guids`
    hw_u64_vec flat_guids;
    struct hw_inline_node flat_root;

    // The file.
    struct hw_map funcs_by_number;
    HW_VEC(struct hw_yaml_indexed_tree) indexed_trees;
    hw_u64_vec guids, checksum_positions, checksums;
    uint64_t probe_count;
};

// Reads a value, or an entry of a mapping, into `target`. The event is gone after the next one.
typedef hw_error *hw_yaml_handler(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                                  void *target);

#define HW_KEY_BIT(name) ((uint64_t)1 << HW_KEY_##name)
static_assert(HW_KEY_COUNT <= 64, "a set of keys is one word");

#define HW_YAML_FAIL(reader, line, ...) hw_yaml_fail((reader)->source->input, (line), __VA_ARGS__)

// Moves the items of a scratch vector into the profile.
#define HW_YAML_KEEP(reader, vec, items, item_count)                                               \
    ({                                                                                             \
        (item_count) = (uint32_t)(vec)->count;                                                     \
        (items) = (item_count) ? hw_arena_copy_vec(&(reader)->profile->arena, vec) : NULL;         \
        (vec)->count = 0;                                                                          \
        (item_count) && !(items) ? hw_out_of_memory() : NULL;                                      \
    })

// The error for a value that is not what is `expected`.
__attribute__((returns_nonnull, cold)) hw_error *
hw_yaml_unexpected(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                   const char *expected);
__attribute__((returns_nonnull, cold)) hw_error *
hw_yaml_bad_number(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                   uint64_t limit);

// Passes over an entry that has no meaning here, as llvm-bolt does, and notes a warning.
hw_error *hw_yaml_skip(struct hw_yaml_reader *reader, const struct hw_yaml_event *event);

static inline hw_error *hw_yaml_next(struct hw_yaml_reader *reader,
                                     const struct hw_yaml_event **event)
{
    struct hw_yaml_source *source = reader->source;
    if (source->next == source->end)
        HW_TRY(source->refill(source));
    *event = source->next++;
    return NULL;
}

// Calls `read_entry` for each entry of the mapping that `event` opens.
__attribute__((always_inline)) static inline hw_error *
hw_yaml_mapping(struct hw_yaml_reader *reader, const struct hw_yaml_event *event, uint64_t required,
                hw_yaml_handler *read_entry, void *target)
{
    if (event->type != HW_YAML_MAPPING)
        return hw_yaml_unexpected(reader, event, "a mapping");
    uint32_t line = event->line;
    uint64_t seen = 0;
    for (;;) {
        HW_TRY(hw_yaml_next(reader, &event));
        if (event->type == HW_YAML_END)
            break;
        uint64_t bit = (uint64_t)1 << event->key & ~HW_KEY_BIT(UNKNOWN);
        if (seen & bit)
            return HW_YAML_FAIL(reader, event->line, "the key '%s' is repeated",
                                hw_yaml_key_name(event->key));
        seen |= bit;
        HW_TRY(read_entry(reader, event, target));
    }
    if (required & ~seen)
        return HW_YAML_FAIL(reader, line, "the key '%s' is missing",
                            hw_yaml_key_name(__builtin_ctzll(required & ~seen)));
    return NULL;
}

// Calls `read_item` for each item of the list that `event` opens.
__attribute__((always_inline)) static inline hw_error *
hw_yaml_list(struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
             hw_yaml_handler *read_item, void *target)
{
    if (event->type != HW_YAML_LIST)
        return event->type == HW_YAML_NULL ? NULL : hw_yaml_unexpected(reader, event, "a list");
    for (;;) {
        HW_TRY(hw_yaml_next(reader, &event));
        if (event->type == HW_YAML_END)
            return NULL;
        HW_TRY(read_item(reader, event, target));
    }
}

static inline hw_error *hw_yaml_u64(const struct hw_yaml_reader *reader,
                                    const struct hw_yaml_event *event, uint64_t limit,
                                    uint64_t *value)
{
    if (event->type != HW_YAML_NUMBER || event->number > limit)
        return hw_yaml_bad_number(reader, event, limit);
    *value = event->number;
    return NULL;
}

static inline hw_error *hw_yaml_count(const struct hw_yaml_reader *reader,
                                      const struct hw_yaml_event *event, uint64_t *value)
{
    return hw_yaml_u64(reader, event, HW_COUNT_MAX, value);
}

// Any 32-bit number but HW_NONE.
static inline hw_error *hw_yaml_u32(const struct hw_yaml_reader *reader,
                                    const struct hw_yaml_event *event, uint32_t *value)
{
    if (event->type != HW_YAML_NUMBER || event->number >= HW_NONE)
        return hw_yaml_bad_number(reader, event, HW_NONE - 1);
    *value = (uint32_t)event->number;
    return NULL;
}

static inline void hw_yaml_note_id(struct hw_yaml_id_bound *bound, uint32_t id, uint32_t line)
{
    if (id >= bound->count)
        *bound = (struct hw_yaml_id_bound){(uint64_t)id + 1, line};
}

// The id of a block or an inline node, which the function has to have.
static inline hw_error *hw_yaml_id(const struct hw_yaml_reader *reader,
                                   const struct hw_yaml_event *event,
                                   struct hw_yaml_id_bound *bound, uint32_t *id)
{
    HW_TRY(hw_yaml_u32(reader, event, id));
    hw_yaml_note_id(bound, *id, event->line);
    return NULL;
}

hw_error *hw_yaml_bool(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                       bool *value);
hw_error *hw_yaml_text(const struct hw_yaml_reader *reader, const struct hw_yaml_event *event,
                       struct hw_string *text);

// read_header.c
hw_error *hw_yaml_read_header(struct hw_yaml_reader *reader, const struct hw_yaml_event *event);

// read_probes.c: the values of `probes`, `pseudo_probes`, `inline_tree` and `pseudo_probe_desc`.
hw_error *hw_yaml_read_probes(struct hw_yaml_reader *reader, const struct hw_yaml_event *event);
hw_error *hw_yaml_read_old_probes(struct hw_yaml_reader *reader, const struct hw_yaml_event *event);
hw_error *hw_yaml_read_inline_tree(struct hw_yaml_reader *reader,
                                   const struct hw_yaml_event *event);
hw_error *hw_yaml_read_probe_table(struct hw_yaml_reader *reader,
                                   const struct hw_yaml_event *event);

// Puts the block's `placed_probes` on its calls, or makes calls of those that have none.
hw_error *hw_yaml_attach_call_probes(struct hw_yaml_reader *reader);

// Gives a function that has been read its tree, and checks its probes against it.
hw_error *hw_yaml_finish_tree(struct hw_yaml_reader *reader, struct hw_yaml_func *yaml_func,
                              uint32_t line);

// Looks up the GUIDs and checksums of the indexed trees.
hw_error *hw_yaml_resolve_trees(struct hw_yaml_reader *reader);

// read.c: reads a document into `profile`, which is empty. It is an hw_yaml_consumer.
hw_error *hw_yaml_read_document(struct hw_yaml_source *source, void *profile);
