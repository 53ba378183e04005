// The rows of an old unit's line program, and which of them gdb would set a breakpoint on: for a
// line, the lowest statement in each scope. lldb takes the lowest row, statement or not.
#pragma once

#include "dwarf/line_program.h"
#include "dwarf/lists.h"

struct hw_source_row {
    struct hw_line_row row;
    uint32_t number;   // in the order of its program
    uint32_t scope;    // a number for the innermost one
    uint32_t first;    // the index of the first statement of its line in its scope, or HW_NONE
    bool is_forgotten; // by gdb, because a statement of another file follows at its address
    bool is_copied;    // so far
    bool stands_alone; // its copy has come into another scope, where it hides no later statement
};

// By address. A zeroed one is empty.
struct hw_rows {
    struct hw_source_row *at;
    size_t count, capacity;
    uint32_t scope_count;
};

// These three are in the order of their calls.
hw_error *hw_rows_read(struct hw_rows *rows, struct hw_line_program program,
                       const hw_span_vec *wanted); // sorted, or NULL for all
// Tells the rows in `spans` that they are in one more scope, inside all earlier ones.
void hw_rows_enter_scope(struct hw_rows *rows, const hw_span_vec *spans);
hw_error *hw_rows_find_firsts(struct hw_rows *rows);

// Replaces `part` by the rows in `span`.
hw_error *hw_rows_cut(struct hw_rows *part, const struct hw_rows *rows, struct hw_span span);
// The index of the first row at or above `address`, or their count.
size_t hw_rows_from(const struct hw_rows *rows, uint64_t address);
// The last row at or below `address`, or NULL.
const struct hw_source_row *hw_row_at(const struct hw_rows *rows, uint64_t address);

// The rows of one line that follow each other.
struct hw_line_streak {
    uint32_t file, line;
    bool has_discriminator;
};

// Adds a row. Returns whether gdb skips it: it does once the line has had a discriminator.
static inline bool hw_streak_add(struct hw_line_streak *streak, const struct hw_line_row *row)
{
    bool repeats = row->line == streak->line && row->file == streak->file;
    *streak = (struct hw_line_streak){row->file, row->ends_sequence ? 0 : row->line,
                                      row->discriminator || (repeats && streak->has_discriminator)};
    return repeats && streak->has_discriminator;
}
