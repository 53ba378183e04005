// Copies a DWARF expression to another unit.
#pragma once

#include "dwarf/lists.h"
#include "dwarf/write/linked.h"

struct hw_expression_copier {
    const struct hw_unit_tables *tables; // of the old unit
    Dwarf_Die *owner;                    // the old entry that has the expression

    // Gives the entry of the new unit that stands for `old`. Unless the operation `needs_copy`,
    // that may be HW_NONE, for `old` itself.
    hw_error *(*find)(void *context, Dwarf_Die *old, bool needs_copy, uint32_t *die);
    void *context;

    uint32_t stack_pointer; // its number
    // Is set if the expression holds only in a frame of the function's own.
    bool needs_frame;
};

hw_error *hw_expression_copy(struct hw_expression_copier *copier, struct hw_cursor old,
                             struct hw_linked *out);
