// Goes through all entries of a unit in the order of their bytes. libdw takes several times as
// long: it looks an abbreviation up under a lock, and decodes it again, for each question about an
// entry.
#pragma once

#include "base/map.h"
#include "dwarf/lists.h"

// What the entries of one abbreviation have in common.
struct hw_die_shape {
    int tag; // 0 for the end of a list of children
    bool has_children, has_name, has_code, has_location;
    uint32_t first_field, field_count; // of varying size
    uint32_t tail;                     // the bytes after the last of them
};

struct hw_die_scan {
    Dwarf_Die die;
    const struct hw_die_shape *shape;

    struct hw_cursor rest;
    Dwarf_Half version;
    uint8_t address_size, offset_size;
    HW_VEC(struct hw_die_shape) shapes;
    HW_VEC(struct hw_die_field) fields;
    // The index of a shape by the code of its abbreviation. Most codes are small; there 0 is none.
    uint32_t shape_of_small[UINT8_MAX];
    struct hw_map shape_of;
};

// Fills a zeroed scan of the unit whose first entry is `root`, in one of the sections of `file`.
hw_error *hw_die_scan_begin(struct hw_die_scan *scan, const struct hw_dwarf *file, Dwarf_Die *root);
// Sets `die` and `shape`. There has to be a `rest`.
hw_error *hw_die_scan_next(struct hw_die_scan *scan);
void hw_die_scan_free(struct hw_die_scan *scan);
