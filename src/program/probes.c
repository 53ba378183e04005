// .pseudo_probe is a list of top-level nodes, each a tree of inlined functions with their probes.
// Addresses run on from one probe to the next, so opening walks the whole section once. It keeps
// only where each top-level node starts, and which of them is the root of each function.
#include "program/probes.h"

#include "base/cursor.h"
#include "base/sort.h"

#include <md5.h>

enum { MAX_INLINE_DEPTH = 1000 };

struct descriptor {
    uint64_t checksum;
    struct hw_string name;
};

// All that the decoding of a top-level node depends on.
struct position {
    struct hw_cursor cursor;
    uint64_t address;
    bool is_absolute; // an absolute address has been seen, so symbols no longer matter
};

struct root {
    uint64_t lowest; // the address of the function's first probe; 0 if it has none
    uint32_t top;    // the top-level node that it belongs to
};

struct hw_probes {
    const struct hw_binary *binary;
    HW_VEC(struct descriptor) descriptors;
    struct hw_map descriptor_by_guid, func_by_guid;
    HW_VEC(struct position) tops;
    struct root *roots; // by function
    bool lacks_discriminators;
};

struct found_node {
    struct hw_inline_node node;
    uint32_t depth, preorder;
};

// Decodes one top-level node, depth first.
struct walk {
    const struct hw_probes *probes;
    struct position at;
    HW_VEC(struct found_node) nodes;
    HW_VEC(struct hw_probe_site) sites;
};

static void walk_free(struct walk *walk)
{
    hw_vec_free(&walk->nodes);
    hw_vec_free(&walk->sites);
}

static hw_error *damaged(const struct hw_probes *probes, const char *section,
                         const struct hw_cursor *cursor, const char *cause)
{
    return hw_fail(HW_ERR_FORMAT, "%s: %s is damaged at offset 0x%zx: %s", probes->binary->path,
                   section, cursor->offset, cursor->failed ? "the data runs out" : cause);
}

static hw_error *bad_node(const struct walk *walk, const char *cause)
{
    return damaged(walk->probes, ".pseudo_probe", &walk->at.cursor, cause);
}

static void move_to_symbol(struct walk *walk, uint64_t guid, uint64_t otherwise)
{
    uint32_t func = hw_map_get(&walk->probes->func_by_guid, guid);
    walk->at.address = func == HW_NONE ? otherwise : walk->probes->binary->funcs.at[func].address;
}

static hw_error *read_probe(struct walk *walk, uint32_t node)
{
    struct hw_cursor *cursor = &walk->at.cursor;
    uint64_t index = hw_cursor_uleb(cursor);
    uint8_t flags = hw_cursor_u8(cursor);
    if (flags & HW_PROBE_IS_DELTA) {
        walk->at.address += (uint64_t)hw_cursor_sleb(cursor);
    } else if (flags & HW_PROBE_IS_SENTINEL) {
        move_to_symbol(walk, hw_cursor_u64(cursor), UINT64_MAX / 2);
    } else {
        walk->at.address = hw_cursor_u64(cursor);
        walk->at.is_absolute = true;
    }
    bool has_discriminator =
        flags & HW_PROBE_HAS_DISCRIMINATOR && !walk->probes->lacks_discriminators;
    uint32_t discriminator = has_discriminator ? (uint32_t)hw_cursor_uleb(cursor) : 0;
    if (cursor->failed || index > UINT32_MAX || (flags & HW_PROBE_KIND_MASK) > HW_PROBE_CALL)
        return bad_node(walk, "a probe has an impossible index or type");
    if (flags & HW_PROBE_IS_SENTINEL)
        return NULL;
    return hw_vec_push(&walk->sites, {walk->at.address, node, (uint32_t)index,
                                      flags & HW_PROBE_KIND_MASK, discriminator});
}

static hw_error *read_node(struct walk *walk, uint32_t parent, uint32_t depth)
{
    const struct hw_probes *probes = walk->probes;
    struct hw_cursor *cursor = &walk->at.cursor;
    uint64_t call_site = depth ? hw_cursor_uleb(cursor) : 0, guid = hw_cursor_u64(cursor);
    uint64_t probe_count = hw_cursor_uleb(cursor), child_count = hw_cursor_uleb(cursor);
    uint32_t descriptor = hw_map_get(&probes->descriptor_by_guid, guid);
    if (cursor->failed || descriptor == HW_NONE)
        return bad_node(walk, "a function's GUID is not in .pseudo_probe_desc");
    if (depth > MAX_INLINE_DEPTH)
        return bad_node(walk, "inlining is nested deeper than the limit of 1000");
    if (depth == 0 && !walk->at.is_absolute) // the code of a function without a symbol is gone
        move_to_symbol(walk, guid, UINT64_MAX / 2);

    uint32_t id = (uint32_t)walk->nodes.count;
    struct hw_inline_node node = {guid, probes->descriptors.at[descriptor].checksum, parent,
                                  (uint32_t)call_site};
    HW_TRY(hw_vec_push(&walk->nodes, {node, depth, id}));
    while (probe_count--)
        HW_TRY(read_probe(walk, id));
    while (child_count--)
        HW_TRY(read_node(walk, id, depth + 1));
    return NULL;
}

static hw_error *read_descriptors(struct hw_probes *probes, const struct hw_section *section)
{
    struct hw_cursor cursor = hw_cursor_over(section->data, section->size);
    while (hw_cursor_left(&cursor)) {
        uint64_t guid = hw_cursor_u64(&cursor), checksum = hw_cursor_u64(&cursor),
                 size = hw_cursor_uleb(&cursor);
        const char *name = (const char *)hw_cursor_bytes(&cursor, size);
        if (!name)
            return damaged(probes, section->name, &cursor, "");
        HW_TRY(hw_map_add(&probes->descriptor_by_guid, guid,
                          &(uint32_t){(uint32_t)probes->descriptors.count}));
        HW_TRY(hw_vec_push(&probes->descriptors, {checksum, {name, size}}));
    }
    return NULL;
}

static uint64_t guid_of(const char *name, size_t size)
{
    MD5_CTX md5;
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5Init(&md5);
    MD5Update(&md5, (const uint8_t *)name, size);
    MD5Final(digest, &md5);
    return hw_load64(digest);
}

// A symbol that the compiler has renamed also stands for its plain name, unless another has that.
static hw_error *index_symbol(struct hw_probes *probes, uint32_t func, const char *name)
{
    static const char *const suffixes[] = {".destroy", ".resume", ".llvm.", ".cold", ".warm"};
    HW_TRY(hw_map_set(&probes->func_by_guid, guid_of(name, strlen(name)), func));
    for (size_t i = 0; i < HW_COUNT(suffixes); i++) {
        const char *suffix = strstr(name, suffixes[i]);
        if (suffix)
            return hw_map_add(&probes->func_by_guid, guid_of(name, (size_t)(suffix - name)), &func);
    }
    return NULL;
}

static hw_error *index_symbols(struct hw_probes *probes, bool are_of_originals)
{
    const struct hw_binary *binary = probes->binary;
    for (uint32_t id = 0; id < binary->funcs.count; id++)
        HW_EACH_NAME (symbol, binary, &binary->funcs.at[id])
            HW_TRY(index_symbol(probes, id, symbol->name));
    HW_EACH_OF (symbol, binary->symbols.at, are_of_originals ? binary->symbols.count : 0) {
        if (!hw_ends_with(symbol->name, ".org.0"))
            continue;
        HW_AUTO(free) char *name = HW_NEED(strndup(symbol->name, strlen(symbol->name) - 6));
        uint32_t original = hw_func_at(binary, symbol->address);
        HW_TRY(original == HW_NONE ? NULL : index_symbol(probes, original, name));
    }
    return NULL;
}

static hw_error *index_nodes(struct hw_probes *probes, const struct hw_section *section)
{
    HW_SCOPED(walk_free)
    struct walk walk = {probes, {hw_cursor_over(section->data, section->size)}};
    memset(probes->roots, 0, probes->binary->funcs.count * sizeof *probes->roots);
    probes->tops.count = 0;
    while (hw_cursor_left(&walk.at.cursor)) {
        HW_TRY(hw_vec_push(&probes->tops, walk.at));
        walk.nodes.count = walk.sites.count = 0;
        HW_TRY(read_node(&walk, 0, 0));
        HW_EACH (site, &walk.sites) {
            uint32_t func = hw_func_holding(probes->binary, site->address);
            struct root *root = func == HW_NONE ? NULL : &probes->roots[func];
            if (root && (root->lowest == 0 || site->address < root->lowest))
                *root = (struct root){site->address, (uint32_t)probes->tops.count - 1};
        }
    }
    return NULL;
}

static hw_error *open_sections(const struct hw_binary *binary, const struct hw_section *nodes,
                               const struct hw_section *descriptors, struct hw_probes **probes)
{
    *probes = NULL;
    if (!nodes && !descriptors)
        return NULL;
    if (!nodes || !descriptors)
        return hw_fail(HW_ERR_FORMAT,
                       "%s has only one of the sections .pseudo_probe and .pseudo_probe_desc",
                       binary->path);
    HW_AUTO(hw_probes_close) struct hw_probes *opened = HW_NEED(calloc(1, sizeof *opened));
    opened->binary = binary;
    opened->roots = HW_NEED(calloc(binary->funcs.count + 1, sizeof *opened->roots));
    HW_TRY(read_descriptors(opened, descriptors));
    HW_TRY(index_symbols(opened, strcmp(nodes->name, HW_ORIGINAL_PROBES) == 0));
    hw_error *error = index_nodes(opened, nodes);
    if (error && binary->is_rewritten) { // BOLT 22 drops discriminators but keeps their flags
        hw_error_free(error);
        opened->lacks_discriminators = true;
        error = index_nodes(opened, nodes);
    }
    HW_TRY(error);
    *probes = HW_TAKE(opened);
    return NULL;
}

hw_error *hw_probes_open(const struct hw_binary *binary, struct hw_probes **probes)
{
    return open_sections(binary, hw_section_named(binary, ".pseudo_probe"),
                         hw_section_named(binary, ".pseudo_probe_desc"), probes);
}

hw_error *hw_probes_open_any(const struct hw_binary *binary, const struct hw_elf *elf,
                             struct hw_probes **probes)
{
    return open_sections(binary,
                         hw_elf_section_named(elf, HW_ORIGINAL_PROBES)
                             ?: hw_elf_section_named(elf, ".pseudo_probe"),
                         hw_elf_section_named(elf, ".pseudo_probe_desc")
                             ?: hw_elf_section_named(elf, HW_ORIGINAL_PROBES "_desc"),
                         probes);
}

void hw_probes_close(struct hw_probes *probes)
{
    if (!probes)
        return;
    hw_vec_free(&probes->descriptors);
    hw_map_free(&probes->descriptor_by_guid);
    hw_map_free(&probes->func_by_guid);
    hw_vec_free(&probes->tops);
    free(probes->roots);
    free(probes);
}

static bool is_among(const uint32_t *funcs, size_t count, uint32_t wanted)
{
    HW_EACH_OF (func, funcs, count)
        if (*func == wanted)
            return true;
    return false;
}

hw_error *hw_probes_decode(const struct hw_probes *probes, const uint32_t *funcs, size_t func_count,
                           struct hw_func_probes *out)
{
    out->tree.count = out->sites.count = 0;
    const struct root *root = NULL;
    HW_EACH_OF (func, funcs, func_count)
        if (!root && probes->roots[*func].lowest)
            root = &probes->roots[*func];
    if (!root)
        return NULL;
    HW_SCOPED(walk_free) struct walk walk = {probes, probes->tops.at[root->top]};
    HW_TRY(read_node(&walk, 0, 0));

    HW_TRY(hw_sort_by(&walk.nodes, depth)); // which makes the order breadth first
    HW_AUTO(free) uint32_t *ids = HW_NEED(calloc(walk.nodes.count, sizeof *ids));
    HW_EACH (found, &walk.nodes) {
        ids[found->preorder] = (uint32_t)out->tree.count;
        found->node.parent = ids[found->node.parent];
        HW_TRY(hw_vec_push(&out->tree, found->node));
    }
    HW_EACH (site, &walk.sites) {
        site->node = ids[site->node];
        if (is_among(funcs, func_count, hw_func_holding(probes->binary, site->address)))
            HW_TRY(hw_vec_push(&out->sites, *site));
    }
    return hw_sort_by(&out->sites, address);
}

size_t hw_probes_tree_count(const struct hw_probes *probes)
{
    return probes->tops.count;
}

hw_error *hw_probes_decode_tree(const struct hw_probes *probes, size_t index,
                                struct hw_func_probes *out)
{
    HW_SCOPED(walk_free) struct walk walk = {probes, probes->tops.at[index]};
    HW_TRY(read_node(&walk, 0, 0));
    out->tree.count = out->sites.count = 0;
    HW_EACH (found, &walk.nodes)
        HW_TRY(hw_vec_push(&out->tree, found->node));
    return hw_vec_append(&out->sites, walk.sites.at, walk.sites.count);
}

void hw_func_probes_free(struct hw_func_probes *probes)
{
    hw_vec_free(&probes->tree);
    hw_vec_free(&probes->sites);
}

uint64_t hw_probes_root_guid(const struct hw_probes *probes, uint32_t func)
{
    if (probes->roots[func].lowest == 0)
        return 0;
    struct hw_cursor cursor = probes->tops.at[probes->roots[func].top].cursor;
    return hw_cursor_u64(&cursor);
}

struct hw_string hw_probes_name(const struct hw_probes *probes, uint64_t guid)
{
    uint32_t descriptor = hw_map_get(&probes->descriptor_by_guid, guid);
    return descriptor == HW_NONE ? (struct hw_string){"", 0}
                                 : probes->descriptors.at[descriptor].name;
}
