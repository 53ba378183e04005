// Runs one program of .debug_line. libdw cannot: it rejects a whole program for one discriminator
// of more than 24 bits, and sorts the rows of discarded functions in among the others.
#pragma once

#include "base/cursor.h"

struct hw_line_row {
    uint64_t address;
    uint32_t file, line, column, discriminator;
    bool is_stmt, ends_prologue, begins_epilogue, ends_sequence;
};

struct hw_line_program {
    struct hw_cursor code; // its offsets are the section's; at first it is at the header's end
    uint16_t version;
    bool is_64_bit, default_is_stmt;
    uint8_t insn_size, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
    struct hw_line_row row;
};

// Reads the header at `offset`. If that is damaged, `code` has failed.
struct hw_line_program hw_line_program_at(const void *section, size_t size, uint64_t offset);

// Goes on to the next `row`. Returns false at the end, or when `code` has failed.
bool hw_line_program_next(struct hw_line_program *program);
