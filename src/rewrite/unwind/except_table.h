// A whole exception table (LSDA): its call sites, and the actions and types that they lead to.
#pragma once

#include "program/binary.h"

// A zeroed one is empty.
struct hw_except_table {
    struct hw_lsda lsda;
    struct hw_code actions; // as far as the sites reach into them
    struct hw_code specs;   // the lists of dynamic exception specifications, likewise
    hw_u64_vec types;       // by index, from 1
    bool is_malformed;
};

hw_error *hw_except_table_read(struct hw_except_table *table, const struct hw_binary *binary,
                               const struct hw_fde *fde);
void hw_except_table_free(struct hw_except_table *table);

// The site that covers `address`, or NULL.
const struct hw_call_site *hw_except_table_site(const struct hw_except_table *table,
                                                uint64_t address);

// Appends a table with the actions and types of `table` but other `sites`, for code that starts
// at `start`. `base` is the address of the first byte of `out`.
void hw_except_table_write(const struct hw_except_table *table, const struct hw_lsda *sites,
                           uint64_t start, uint64_t base, struct hw_buf *out);

// The encoding that every new pointer gets, in place of `old`.
uint8_t hw_near_encoding(uint8_t old);
// Appends a pointer in that encoding.
void hw_put_near_pointer(struct hw_buf *out, uint64_t base, uint64_t pointer);
