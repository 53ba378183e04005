// Copies a DWARF expression to another unit.
#pragma once

#include "dwarf/lists.h"
#include "dwarf/write/linked.h"

// A register by its number in DWARF, and an offset from its value.
struct hw_register_offset {
    uint32_t number; // HW_NONE if unknown
    int64_t offset;
};

// An argument of a call: the one in a register, or else that for a parameter.
struct hw_argument {
    uint32_t number;
    Dwarf_Die parameter;
};

// The number of the register that is all of `expression`, or HW_NONE.
uint32_t hw_register_in(struct hw_cursor expression);

// For code that was inlined after it was compiled, and has not touched the stack. It has neither a
// frame nor an entry any more, so what they told is taken from the caller.
struct hw_lost_frame {
    struct hw_register_offset stack; // what the stack pointer would be
    struct hw_register_offset base;  // of DW_OP_fbreg
    // Appends an expression for the value that was passed, if it knows one.
    hw_error *(*put_argument)(void *context, struct hw_argument argument, struct hw_linked *out);
};

struct hw_expression_copier {
    const struct hw_unit_tables *tables; // of the old unit
    Dwarf_Die *owner;                    // the old entry that has the expression

    // Gives the entry of the new unit that stands for `old`. Unless the operation `needs_copy`,
    // that may be HW_NONE, for `old` itself.
    hw_error *(*find)(void *context, Dwarf_Die *old, bool needs_copy, uint32_t *die);
    void *context;

    const struct hw_lost_frame *lost_frame; // or NULL
    bool is_lost;                           // is set if the copy does not hold without that frame
};

hw_error *hw_expression_copy(struct hw_expression_copier *copier, struct hw_cursor old,
                             struct hw_linked *out);
