// A .symtab that is being written. A zeroed one is empty.
#pragma once

#include "rewrite/elf/image.h"

// What the original of a moved function is called, as in BOLT.
#define HW_ORIGINAL_SUFFIX ".org.0"

struct hw_symbol_table {
    struct hw_buf locals, globals, names;
};

void hw_symbol_table_put(struct hw_symbol_table *table, Elf64_Sym symbol, const char *name,
                         const char *suffix);
// Adds .symtab and .strtab, behind all other sections.
hw_error *hw_symbol_table_finish(struct hw_symbol_table *table, struct hw_image *image);
void hw_symbol_table_free(struct hw_symbol_table *table);
