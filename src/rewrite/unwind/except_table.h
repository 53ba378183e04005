// A whole exception table (LSDA): its call sites, and the actions and types that they lead to.
#pragma once

#include "program/binary.h"
#include "rewrite/elf/image.h"

// A zeroed one is empty.
struct hw_except_table {
    struct hw_lsda lsda;
    struct hw_code actions; // as far as the sites reach into them
    struct hw_code specs;   // the lists of dynamic exception specifications, likewise
    hw_u64_vec types;       // by index, from 1
    bool is_malformed;      // or bound to its place
};

hw_error *hw_except_table_read(struct hw_except_table *table, const struct hw_binary *binary,
                               const struct hw_fde *fde);
void hw_except_table_free(struct hw_except_table *table);

// The site that covers `address`, or NULL.
const struct hw_call_site *hw_except_table_site(const struct hw_except_table *table,
                                                uint64_t address);

// Appends a table with the actions and types of `table` but the sites of `moved`, for code that
// starts at `start`. Their landing pads must lie above that.
hw_error *hw_except_table_write(const struct hw_except_table *table, const struct hw_lsda *moved,
                                uint64_t start, struct hw_image *image, uint64_t *address);
