// Split DWARF: the program holds a skeleton of each unit, and the entries are in a .dwo file for
// each, or in one .dwp package for all.
#pragma once

#include "dwarf/sections.h"

// A zeroed one is empty.
struct hw_split_unit {
    struct hw_dwarf dwarf;
    Dwarf *reader;
    Dwarf_Die root;
};

// The name of its .dwo file, or NULL if `unit` is no skeleton.
const char *hw_split_name(Dwarf_Die *unit);

// Looks in `package`, which may be empty, and then where the unit was compiled and beside
// `program`.
hw_error *hw_split_unit_open(struct hw_split_unit *unit, Dwarf_Die *skeleton,
                             const struct hw_dwarf *package, const char *program);
void hw_split_unit_close(struct hw_split_unit *unit);
