#include "dwarf/unit_index.h"

#include "base/sort.h"

struct walk {
    struct hw_unit_index *index;
    bool wants_definitions;
    bool is_local, is_unique;
    uint32_t container;
    unsigned depth;
};

hw_error *hw_unit_index_open(struct hw_unit_index *index, const struct hw_dwarf *dwarf,
                             Dwarf_Die *root, Dwarf_Die *skeleton, const struct hw_dwarf *split)
{
    index->root = *root;
    index->tables =
        split ? hw_split_tables_of(dwarf, skeleton, split) : hw_unit_tables_of(dwarf, root);
    Dwarf_Die *owner = skeleton ?: root;
    Dwarf_Attribute attribute;
    Dwarf_Word lines;
    if (dwarf_formudata(dwarf_attr(owner, DW_AT_stmt_list, &attribute), &lines) != 0)
        return NULL;
    return hw_file_table_read(&index->files, dwarf, lines,
                              dwarf_formstring(dwarf_attr(owner, DW_AT_comp_dir, &attribute))
                                  ?: "");
}

static bool is_definition(const struct walk *walk, Dwarf_Die *die, int tag)
{
    if (tag == DW_TAG_subprogram)
        return hw_has_code(die);
    return !walk->is_local && (tag == DW_TAG_imported_module ||
                               (tag == DW_TAG_variable && dwarf_hasattr(die, DW_AT_location)));
}

static hw_error *walk_children(struct walk walk, Dwarf_Die *parent, uintptr_t end);

// `end` is that of the entry with its children.
static hw_error *visit(struct walk walk, Dwarf_Die *die, uintptr_t end)
{
    struct hw_unit_index *index = walk.index;
    int tag = dwarf_tag(die);
    if (walk.wants_definitions && is_definition(&walk, die, tag))
        HW_TRY(hw_vec_push(&index->definitions, *die));
    if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) {
        walk.is_local = true;
        walk.is_unique = false;
        return walk.wants_definitions && !dwarf_hasattr(die, DW_AT_declaration)
                   ? walk_children(walk, die, end)
                   : NULL;
    }
    if (!hw_is_namespace(tag) && !hw_is_class(tag) && tag != DW_TAG_enumeration_type)
        return NULL;
    walk.is_unique &= dwarf_hasattr(die, DW_AT_name);
    HW_TRY(hw_vec_push(&index->containers, {{die->addr}, end, walk.container, walk.is_unique}));
    walk.container = (uint32_t)index->containers.count - 1;
    return walk_children(walk, die, end);
}

static hw_error *walk_children(struct walk walk, Dwarf_Die *parent, uintptr_t end)
{
    Dwarf_Die child, next;
    int status = ++walk.depth > HW_MAX_DIE_DEPTH ? -1 : dwarf_child(parent, &child);
    for (; status == 0; child = next) {
        status = dwarf_siblingof(&child, &next);
        HW_TRY(visit(walk, &child, status == 0 ? (uintptr_t)next.addr : end));
    }
    return status < 0 ? hw_die_damaged(parent, "has damaged children") : NULL;
}

hw_error *hw_unit_index_walk(struct hw_unit_index *index, bool wants_definitions)
{
    if (index->is_walked)
        return NULL;
    index->containers.count = 0;
    HW_TRY(walk_children((struct walk){index, wants_definitions, false, true, HW_NONE},
                         &index->root, UINTPTR_MAX));
    index->is_walked = true;
    return NULL;
}

void hw_unit_index_free(struct hw_unit_index *index)
{
    hw_file_table_free(&index->files);
    hw_vec_free(&index->containers);
    hw_vec_free(&index->definitions);
}

const struct hw_container *hw_container_at(const struct hw_unit_index *index, const void *address)
{
    const struct hw_container *all = index->containers.at;
    uint32_t at = (uint32_t)hw_rank(all, index->containers.count, start, (uintptr_t)address) - 1;
    while (at != HW_NONE && (uintptr_t)address >= all[at].end)
        at = all[at].parent;
    return at == HW_NONE ? NULL : &all[at];
}
