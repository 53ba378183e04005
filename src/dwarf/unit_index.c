#include "dwarf/unit_index.h"

#include "base/sort.h"
#include "dwarf/scan.h"

// What holds for the children of an entry.
struct level {
    uint32_t container; // the innermost, or HW_NONE
    bool is_container;  // the entry is that one
    bool is_local, is_unique;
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

static bool is_definition(const struct hw_die_shape *shape, struct level level)
{
    if (shape->tag == DW_TAG_subprogram)
        return shape->has_code;
    return !level.is_local && (shape->tag == DW_TAG_imported_module ||
                               (shape->tag == DW_TAG_variable && shape->has_location));
}

// Turns `level` into that of the entry's children.
static hw_error *visit(struct hw_unit_index *index, const struct hw_die_scan *scan,
                       struct level *level)
{
    int tag = scan->shape->tag;
    if (is_definition(scan->shape, *level))
        HW_TRY(hw_vec_push(&index->definitions, scan->die));
    if (hw_is_call(tag))
        HW_TRY(hw_vec_push(&index->calls, scan->die.addr));
    level->is_container =
        hw_is_namespace(tag) || hw_is_class(tag) || tag == DW_TAG_enumeration_type;
    level->is_local |= !level->is_container;
    level->is_unique &= level->is_container && scan->shape->has_name;
    if (!level->is_container)
        return NULL;
    uintptr_t end = scan->shape->has_children ? UINTPTR_MAX : (uintptr_t)scan->die.addr + 1;
    HW_TRY(hw_vec_push(&index->containers,
                       {{scan->die.addr}, end, level->container, level->is_unique}));
    level->container = (uint32_t)index->containers.count - 1;
    return NULL;
}

hw_error *hw_unit_index_walk(struct hw_unit_index *index)
{
    if (index->is_walked)
        return NULL;
    index->containers.count = index->definitions.count = index->calls.count = 0;
    HW_SCOPED(hw_die_scan_free) struct hw_die_scan scan = {0};
    HW_TRY(hw_die_scan_begin(&scan, index->tables.own, &index->root));
    HW_TRY(hw_die_scan_next(&scan));
    struct level levels[HW_MAX_DIE_DEPTH] = {{HW_NONE, .is_unique = true}};
    for (size_t depth = scan.shape->has_children; depth && hw_cursor_left(&scan.rest);) {
        HW_TRY(hw_die_scan_next(&scan));
        struct level level = levels[depth - 1];
        if (scan.shape->tag == 0) {
            if (level.is_container)
                index->containers.at[level.container].end = (uintptr_t)scan.die.addr;
            depth--;
            continue;
        }
        HW_TRY(visit(index, &scan, &level));
        if (scan.shape->has_children && depth == HW_MAX_DIE_DEPTH)
            return hw_die_damaged(&scan.die, "is nested too deeply");
        if (scan.shape->has_children)
            levels[depth++] = level;
    }
    index->is_walked = true;
    return NULL;
}

struct hw_unit_index hw_unit_index_take(struct hw_unit_index *index, Dwarf_Die *root)
{
    struct hw_unit_index taken = *index;
    *index = (struct hw_unit_index){0};
    taken.root = *root;
    HW_EACH (die, &taken.definitions)
        *die = (Dwarf_Die){die->addr, root->cu};
    return taken;
}

void hw_unit_index_free(struct hw_unit_index *index)
{
    hw_file_table_free(&index->files);
    hw_vec_free(&index->containers);
    hw_vec_free(&index->definitions);
    hw_vec_free(&index->calls);
}

const struct hw_container *hw_container_at(const struct hw_unit_index *index, const void *address)
{
    const struct hw_container *all = index->containers.at;
    uint32_t at = (uint32_t)hw_rank(all, index->containers.count, start, (uintptr_t)address) - 1;
    while (at != HW_NONE && (uintptr_t)address >= all[at].end)
        at = all[at].parent;
    return at == HW_NONE ? NULL : &all[at];
}
