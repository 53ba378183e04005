// What it takes to read any entry of a unit: its tables, its files, and the entry's place among
// namespaces and classes, which libdw finds only by walking the unit again.
#pragma once

#include "dwarf/file_table.h"
#include "dwarf/lists.h"

#include <dwarf.h>

enum { HW_MAX_DIE_DEPTH = 1000 };

// A namespace, a module or a class, as the bytes of its entries.
struct hw_container {
    union {
        void *entry;
        uintptr_t start;
    };
    uintptr_t end;
    uint32_t parent; // or HW_NONE
    bool is_unique;  // in C++, its name means the same in every unit
};

struct hw_unit_index {
    Dwarf_Die root;
    struct hw_unit_tables tables;
    struct hw_file_table files;
    HW_VEC(struct hw_container) containers; // by start
    // Functions with code at any depth, and variables and `using namespace` outside of functions.
    HW_VEC(Dwarf_Die) definitions;
    HW_VEC(void *) calls; // the addresses of the entries of all call sites
    bool is_walked;
};

// Fills a zeroed index up to its `files`. `skeleton` is that of a split unit
// in the file `split`, or else both are NULL.
hw_error *hw_unit_index_open(struct hw_unit_index *index, const struct hw_dwarf *dwarf,
                             Dwarf_Die *root, Dwarf_Die *skeleton, const struct hw_dwarf *split);
// Fills the rest, unless that has been done.
hw_error *hw_unit_index_walk(struct hw_unit_index *index);
// Moves it, for use with the reader that `root` is of, and leaves it zeroed.
struct hw_unit_index hw_unit_index_take(struct hw_unit_index *index, Dwarf_Die *root);
void hw_unit_index_free(struct hw_unit_index *index);

// The innermost container that is the entry at `address` or holds it, or NULL.
const struct hw_container *hw_container_at(const struct hw_unit_index *index, const void *address);

static inline bool hw_is_class(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static inline bool hw_is_namespace(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module;
}

static inline bool hw_is_call(int tag)
{
    return tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site;
}

static inline bool hw_has_code(Dwarf_Die *die)
{
    return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

// Points `child` at each child of an entry. Damage ends the walk.
#define HW_EACH_CHILD(child, die)                                                                  \
    for (Dwarf_Die child##_, *child = dwarf_child(die, &child##_) == 0 ? &child##_ : NULL; child;  \
         child = dwarf_siblingof(child, child) == 0 ? child : NULL)
