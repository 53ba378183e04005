// The folders and files in the header of a line program, as they are written there. libdw joins the
// two, and debuggers show the name that the compiler gave.
#pragma once

#include "dwarf/sections.h"

struct hw_file_entry {
    const char *name; // NULL for the number 0 before DWARF 5
    uint64_t folder;
};

typedef HW_VEC(struct hw_file_entry) hw_file_entry_vec;

// Both are by their numbers. Folder 0 is the one that the unit was compiled in.
struct hw_file_table {
    hw_file_entry_vec folders, files;
};

// Fills a zeroed table from the program at `offset`, as far as that is sound.
hw_error *hw_file_table_read(struct hw_file_table *table, const struct hw_dwarf *dwarf,
                             uint64_t offset, const char *compiled_in);
void hw_file_table_free(struct hw_file_table *table);
