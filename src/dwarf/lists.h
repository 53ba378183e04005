// The addresses, ranges and location lists of a unit. libdw gives no expression of a list as bytes,
// and none of these for a split unit that it has not found by itself.
#pragma once

#include "dwarf/sections.h"

struct hw_span {
    uint64_t start, end;
};
typedef HW_VEC(struct hw_span) hw_span_vec;

// Where the attributes of one unit lead.
struct hw_unit_tables {
    const struct hw_dwarf *own;     // the file of its entries
    const struct hw_dwarf *program; // the file of its addresses; another for a split unit
    Dwarf_Half version;
    uint8_t offset_size;
    uint64_t base_address;
    uint64_t addresses, range_lists, location_lists; // the offsets from which indices count
};

struct hw_unit_tables hw_unit_tables_of(const struct hw_dwarf *dwarf, Dwarf_Die *unit);
// Those of the unit in `split` that `skeleton` stands for.
struct hw_unit_tables hw_split_tables_of(const struct hw_dwarf *dwarf, Dwarf_Die *skeleton,
                                         const struct hw_dwarf *split);

// Each of these gives 0 if there is none.
uint64_t hw_indexed_address(const struct hw_unit_tables *tables, uint64_t index);
uint64_t hw_attribute_address(const struct hw_unit_tables *tables, Dwarf_Attribute *attribute);
uint64_t hw_attribute_offset(const struct hw_unit_tables *tables, Dwarf_Attribute *attribute);

struct hw_list {
    const struct hw_unit_tables *tables;
    struct hw_cursor cursor; // fails if the list is damaged
    uint64_t base;
    bool has_expressions;

    struct hw_span span; // of the entry at hand
    struct hw_cursor expression;
};

// The range list of DW_AT_ranges, or the location list of any other attribute.
struct hw_list hw_list_of(const struct hw_unit_tables *tables, Dwarf_Attribute *attribute);
bool hw_list_next(struct hw_list *list);

// Replaces `spans` by the code of an entry, in its order, and without what the linker discarded.
hw_error *hw_die_spans(const struct hw_unit_tables *tables, Dwarf_Die *die, hw_span_vec *spans);

bool hw_is_address_form(unsigned form);

// `what` continues "the entry at 0x1f".
__attribute__((returns_nonnull)) hw_error *hw_die_damaged(Dwarf_Die *die, const char *what);
