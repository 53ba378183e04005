// Source files and lines from DWARF. Only the line tables that are asked about are decoded.
#pragma once

#include "base/env.h"

struct hw_source_line {
    const char *file; // NULL if nothing is known; it lives as long as the hw_lines
    uint32_t line, discriminator;
};

// It serves one thread at a time, as libdw does.
struct hw_lines;

// Sets `*out` to NULL if the ELF file at `path` has no debug information, in itself or beside it.
hw_error *hw_lines_open(const char *path, struct hw_lines **out);
void hw_lines_close(struct hw_lines *lines);
HW_DEFINE_AUTO(hw_lines_close)

// Where the instruction at `address` comes from, and where the function that starts there does. The
// two differ if the function begins with inlined code. `lines` may be NULL.
struct hw_source_line hw_line_of_insn(struct hw_lines *lines, uint64_t address);
struct hw_source_line hw_line_of_func(struct hw_lines *lines, uint64_t address);
