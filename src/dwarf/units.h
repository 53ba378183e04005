// The inside of hw_lines: its compilation units and their line tables.
#pragma once

#include "base/vec.h"
#include "dwarf/lines.h"
#include "dwarf/sections.h"

// The code from `address` up to the next row.
struct hw_table_row {
    uint64_t address;
    uint32_t file, line, discriminator; // `file` is HW_NONE between sequences
    bool is_statement;
};

struct hw_line_table {
    HW_VEC(struct hw_table_row) rows; // by address, which may repeat
    Dwarf_Files *files;
    bool is_read;
};

struct hw_unit_range {
    uint64_t start, end;
    uint32_t unit;
};

struct hw_unit {
    Dwarf_Off offset; // of its first entry
    struct hw_line_table table;
};

struct hw_lines {
    struct hw_elf elf; // mapped privately, so that its line programs can be changed
    struct hw_dwarf dwarf;
    Dwarf *readers[HW_MAX_THREADS]; // only the first is always there
    HW_VEC(struct hw_unit) units;
    HW_VEC(struct hw_unit_range) ranges; // by start
};

// The index of the unit that holds `address`, or HW_NONE.
uint32_t hw_unit_at(const struct hw_lines *lines, uint64_t address);

// Fills a zeroed table. Threads may read different units, each through a reader of its own.
hw_error *hw_line_table_read(const struct hw_lines *lines, Dwarf_Die *unit,
                             struct hw_line_table *table);

static inline const char *hw_file_name(const struct hw_line_table *table, uint64_t file)
{
    return table->files ? dwarf_filesrc(table->files, file, NULL, NULL) : NULL;
}
