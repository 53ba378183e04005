// A YAML document as a flat run of events, from either of two sources: a fast scanner that knows
// only the layout that BOLT writes, and libyaml, which knows all of YAML. An event is a whole
// entry, key and value, with the key already looked up and a number already parsed.
#pragma once

#include "base/input.h"
#include "base/map.h"

enum {
    HW_YAML_MAX_LINE = 64 << 20, // a table of all source functions is one line
    HW_YAML_MAX_NESTING = 64,
};

// clang-format off
#define HW_YAML_KEYS(X) \
    X(HEADER, "header") X(FUNCTIONS, "functions") X(PROBE_DESC, "pseudo_probe_desc") \
    X(VERSION, "profile-version") X(BINARY_NAME, "binary-name") X(BUILD_ID, "binary-build-id") \
    X(FLAGS, "profile-flags") X(ORIGIN, "profile-origin") X(EVENT_NAMES, "profile-events") \
    X(DFS_ORDER, "dfs-order") X(HASH_FUNC, "hash-func") \
    X(NAME, "name") X(FID, "fid") X(HASH, "hash") X(EXEC, "exec") X(EXTERN, "extern") \
    X(NBLOCKS, "nblocks") X(BLOCKS, "blocks") X(INLINE_TREE, "inline_tree") \
    X(BID, "bid") X(INSNS, "insns") X(EVENTS, "events") X(CALLS, "calls") X(SUCC, "succ") \
    X(OFF, "off") X(DISC, "disc") X(CNT, "cnt") X(MIS, "mis") \
    X(PP, "pp") X(PPN, "ppn") X(IND, "ind") X(PROBES, "probes") X(BLX, "blx") X(BLK, "blk") \
    X(CALL, "call") X(ICALL, "icall") X(ID, "id") X(IDS, "ids") \
    X(G, "g") X(P, "p") X(CS, "cs") X(GS, "gs") X(GH, "gh") X(HS, "hs") \
    X(GUID, "guid") X(DESC_HASH, "pseudo_probe_desc_hash") X(PSEUDO_PROBES, "pseudo_probes") \
    X(TYPE, "type") X(PARENT, "parent") X(CALLSITE, "callsite") X(NODE_ID, "inline_tree_id") \
    X(OFFSET, "offset")

enum hw_yaml_key {
    HW_KEY_UNKNOWN, // or none at all
#define X(name, text) HW_KEY_##name,
    HW_YAML_KEYS(X)
#undef X
    HW_KEY_COUNT
};
// clang-format on

enum hw_yaml_type {
    HW_YAML_END, // of a mapping or a list, or of the document
    HW_YAML_MAPPING,
    HW_YAML_LIST,
    HW_YAML_NULL,
    HW_YAML_TEXT,
    HW_YAML_NUMBER,
};

struct hw_yaml_event {
    uint8_t type; // enum hw_yaml_type
    uint8_t key;  // enum hw_yaml_key; an item of a list has none
    uint32_t line;
    struct hw_string text; // of a scalar, numbers included
    uint64_t number;
};

enum { HW_YAML_KEY_SLOTS = 256 };

// What the two sources have in common; each begins with it.
struct hw_yaml_source {
    struct hw_input *input;

    // Sets `next` and `end` to one or more new events. Those before them are then gone.
    hw_error *(*refill)(struct hw_yaml_source *source);
    const struct hw_yaml_event *next, *end;

    uint64_t event_count; // how many the text itself has spelled out so far
    bool has_end_marker;  // the document ended with "..."
    char first_unknown_key[64];

    struct hw_yaml_key_slot {
        uint64_t word;
        uint8_t key;
    } keys[HW_YAML_KEY_SLOTS];
};

// Reads a document from `source`.
typedef hw_error *hw_yaml_consumer(struct hw_yaml_source *source, void *context);

// If the scanner meets anything that it does not know, it fails and sets `*gave_up`.
hw_error *hw_yaml_scan(struct hw_input *input, hw_yaml_consumer *consume, void *context,
                       bool *gave_up);
hw_error *hw_yaml_parse(struct hw_input *input, hw_yaml_consumer *consume, void *context);

const char *hw_yaml_key_name(enum hw_yaml_key key);

// A format error that names the file and the line.
__attribute__((returns_nonnull, cold))
HW_PRINTF(3) hw_error *hw_yaml_fail(const struct hw_input *input, uint64_t line, const char *format,
                                    ...);

// The rest is for the sources.

void hw_yaml_source_init(struct hw_yaml_source *source, struct hw_input *input,
                         hw_error *(*refill)(struct hw_yaml_source *source));

// A key's word is made by taking in its characters one by one, which keeps the last eight.
static inline uint64_t hw_yaml_extend_word(uint64_t word, char c)
{
    return word << 8 | (uint8_t)c;
}

static inline size_t hw_yaml_slot_of(uint64_t word)
{
    return word * 0x9e3779b97f4a7c15 >> 56;
}

enum hw_yaml_key hw_yaml_find_key(struct hw_yaml_source *source, struct hw_string text);

// The same, and quicker for the short keys that make up nearly all of a file.
static inline enum hw_yaml_key hw_yaml_find_word(struct hw_yaml_source *source,
                                                 struct hw_string text, uint64_t word)
{
    const struct hw_yaml_key_slot *slot = &source->keys[hw_yaml_slot_of(word)];
    return slot->word == word && text.size < sizeof word ? slot->key
                                                         : hw_yaml_find_key(source, text);
}

// Sets the type of a scalar, and its number if it is one, from its text.
void hw_yaml_classify(struct hw_yaml_event *scalar, bool is_quoted);

hw_error *hw_yaml_fail_long_line(const struct hw_input *input, uint64_t line);
