// Comparing two sketches takes a few instructions, so a lost function can be held against
// thousands of candidates.
#include "remap/funcs/name_similarity.h"

#include "base/bits.h"
#include "base/map.h"
#include "program/demangle.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

// Compilers and linkers number their clones after a dot, and BOLT its namesakes after a slash. Rust
// ends a name with a hash that changes with the compiler.
static size_t stem_size(const char *name)
{
    const char *hash = hw_starts_with(name, "_ZN") ? hw_find_rust_hash(name) : NULL;
    if (hash)
        return (size_t)(hash - name);
    return 1 + strcspn(name + 1, "./(");
}

// A fragment or a PLT entry is never its function, however alike they are named.
static uint64_t kind_of(const char *suffixes)
{
    const char *dot = strchr(suffixes, '.');
    if (dot && (strstr(dot, ".cold") || strstr(dot, ".warm")))
        return 1;
    return strchr(suffixes, '@') ? 2 : 0;
}

// Words end at punctuation and where camel case starts another.
static uint64_t words_of(const char *text, size_t size)
{
    uint64_t words = 0, hash = 0;
    for (size_t i = 0; i <= size; i++) {
        char c = i < size ? text[i] : '\0';
        bool is_part = is_lower(c) || is_upper(c) || is_digit(c);
        bool starts = hash && is_upper(c) &&
                      (!is_upper(text[i - 1]) || (i + 1 < size && is_lower(text[i + 1])));
        if (hash && (starts || !is_part)) {
            words |= 1ull << (hash >> 58) | 1ull << (hash >> 52 & 63);
            hash = 0;
        }
        if (is_part)
            hash = (hash + (uint8_t)(c | 0x20)) * 0x9e3779b97f4a7c15;
    }
    return words;
}

// The tokens of a mangled name are its length-prefixed identifiers and the codes between them.
static void hash_tokens(const char *name, size_t size, uint64_t *bits)
{
    uint64_t before = 0;
    for (size_t at = 0, end; at < size; at = end) {
        size_t length = 0;
        for (end = at; end < size && is_digit(name[end]) && length < size; end++)
            length = 10 * length + (size_t)(name[end] - '0');
        if (length && length <= size - end && name[end] != '_' && name[end] != 'E')
            end += length;
        else
            for (end = HW_MAX(end, at + 1); end < size && !is_digit(name[end]);)
                end++;
        uint64_t hash = hw_hash(name + at, end - at), pair = hash ^ before >> 8;
        bits[hash >> 6 & 3] |= 1ull << (hash & 63);
        bits[pair >> 6 & 3] |= 1ull << (pair & 63);
        before = hash;
    }
}

// Drops template arguments, parameters and suffixes from a demangled name, in place. Rust's
// `<T as Trait>::f` keeps its T.
static size_t strip_arguments(char *text, size_t size)
{
    size_t kept = 0, depth = 0;
    for (size_t i = *text == '<'; i < size && (depth || (text[i] != '.' && text[i] != '/')); i++) {
        if (depth) // most of a template's name
            i += strcspn(text + i, "<>()");
        char c = text[i];
        if (!depth && kept >= 8 && memcmp(text + kept - 8, "operator", 8) == 0)
            for (; i + 1 < size && strchr("<>=-()", c); c = text[++i])
                text[kept++] = c;
        if (c == '<' || c == '(')
            depth++;
        else if (c == '>' || c == ')')
            depth -= depth > 0;
        else if (!depth)
            text[kept++] = c;
    }
    return kept;
}

// Where the last component of a qualified name starts.
static size_t last_component(const char *text, size_t size)
{
    const char *colon = memrchr(text, ':', size);
    return colon ? (size_t)(colon - text) + 1 : 0;
}

void hw_name_sketch(const char *name, struct hw_buf *scratch, struct hw_name_sketch *sketch)
{
    *sketch = (struct hw_name_sketch){0};
    if (!*name || hw_starts_with(name, "__BOLT_FDE_FUNC"))
        return;
    size_t stem = stem_size(name);
    uint64_t kind = kind_of(name + 1);
    sketch->stem = hw_hash(name, stem) + kind;
    hash_tokens(name, stem, sketch->tokens);

    scratch->size = 0;
    hw_demangle(scratch, name, HW_DEMANGLE_NAME);
    const char *text = hw_buf_text(scratch);
    if (scratch->failed)
        return;
    size_t size = strip_arguments(scratch->data, scratch->size);
    size_t base = last_component(text, size), scope_end = base < 2 ? 0 : base - 2;
    size_t class = last_component(text, scope_end);
    sketch->family = (uint32_t)(hw_hash(text, size) + kind);
    sketch->scope = scope_end ? (uint32_t)(hw_hash(text, scope_end) + kind) : 0;
    sketch->base = (uint32_t)(hw_hash(text + base, size - base) + kind);
    sketch->scope_words = words_of(text + class, scope_end - class);
    sketch->base_words = words_of(text + base, size - base);
}

// Dice's coefficient of two sets.
static float overlap(const uint64_t *a, const uint64_t *b, size_t words)
{
    unsigned shared = 0, all = 0;
    for (size_t i = 0; i < words; i++) {
        shared += hw_popcount(a[i] & b[i]);
        all += hw_popcount(a[i] | b[i]);
    }
    return all ? 2 * (float)shared / (float)(all + shared) : 1;
}

float hw_name_similarity(const struct hw_name_sketch *a, const struct hw_name_sketch *b,
                         float base_share)
{
    if (!a->stem || !b->stem)
        return 0.45f; // no name speaks neither for nor against
    if (a->stem == b->stem)
        return 1;
    float tokens = overlap(a->tokens, b->tokens, HW_COUNT(a->tokens));
    float base = a->base == b->base ? 1 : 0.8f * overlap(&a->base_words, &b->base_words, 1);
    float scope = a->scope == b->scope ? 1 : 0.8f * overlap(&a->scope_words, &b->scope_words, 1);
    return 0.65f * (base_share * base + (1 - base_share) * scope) + 0.3f * tokens * tokens;
}
