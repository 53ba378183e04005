// Writes one compilation unit of DWARF 4 or 5, as a part for each section. Entries may be added and
// filled in any order.
#pragma once

#include "dwarf/lists.h"
#include "dwarf/write/linked.h"

struct hw_new_die {
    uint32_t tag, first_child, last_child, next;
    uint32_t attribute_list; // the names and forms of its attributes
    uint32_t offset;
    struct hw_linked_mark start, end; // of their values
};

// After the parts for sections comes one with changes to the old .debug_info.
enum { HW_PATCHES = HW_DEBUG_COUNT, HW_PART_COUNT };

struct hw_unit_writer {
    uint16_t version;
    bool
        has_list_offsets; // readelf wants all of .debug_loclists to have tables of offsets, or none
    uint64_t base_address;   // below all of its code
    struct hw_linked *parts; // by section
    HW_VEC(struct hw_new_die) dies;
    struct hw_strings attribute_lists;
    struct hw_buf attribute_list; // of the entry that is being filled
    struct hw_buf list_offsets;
    struct hw_linked values;
    struct hw_linked_mark filled; // the end of the values that belong to an entry
};

// Adds the last child of `parent`. The first entry is the root, whose parent is ignored.
hw_error *hw_die_add(struct hw_unit_writer *writer, uint32_t parent, uint32_t tag, uint32_t *die);

// An entry is filled by any number of attributes, and then hw_die_fill(). The first of these
// returns where the value goes.
struct hw_linked *hw_put_attribute(struct hw_unit_writer *writer, unsigned name, unsigned form);
void hw_put_reference(struct hw_unit_writer *writer, unsigned name, uint32_t die);
// `offset` counts from the start of the unit's part of that section.
void hw_put_offset(struct hw_unit_writer *writer, unsigned name, enum hw_dwarf_id section,
                   uint64_t offset);
hw_error *hw_die_fill(struct hw_unit_writer *writer, uint32_t id);

struct hw_new_list {
    enum hw_dwarf_id section;
    uint32_t offset;
    uint64_t base;
};

// A list of ranges, or of locations if its entries have expressions.
struct hw_new_list hw_list_begin(struct hw_unit_writer *writer, bool has_expressions);
// For a list of ranges that is outside the unit's code, or is read through another unit.
void hw_list_make_absolute(struct hw_unit_writer *writer, struct hw_new_list *list);
void hw_list_put(struct hw_unit_writer *writer, struct hw_new_list list, struct hw_span span,
                 const struct hw_linked *expression);
void hw_list_end(struct hw_unit_writer *writer, struct hw_new_list list);

// Has four bytes at `place` of the old .debug_info replaced.
void hw_put_patch(struct hw_unit_writer *writer, uint64_t place, uint64_t value,
                  struct hw_link link);

// Adds the unit's set to .debug_aranges.
void hw_put_aranges(struct hw_unit_writer *writer, const hw_span_vec *spans);

// Completes the parts, but for the links to sections.
hw_error *hw_unit_finish(struct hw_unit_writer *writer);
void hw_unit_writer_free(struct hw_unit_writer *writer);

// Appends a part to its section. `starts` says where each part of the same unit goes.
void hw_part_append(struct hw_buf *section, const struct hw_linked *part, const uint64_t *starts);
