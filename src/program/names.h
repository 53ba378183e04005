// The names that profiles give to functions: `f`, `local/1`, `local/file.c/1`, `puts@PLT`.
#pragma once

#include "base/map.h"
#include "program/binary.h"

// With its address in hex, this is what profiles call a function that has no symbol.
#define HW_UNNAMED_PREFIX "__BOLT_FDE_FUNCat"

// Appends the name under which a profile lists `func`. For a rewritten binary that is the form with
// the file, because the plain number of a local function differs from the one in its input.
void hw_put_func_name(struct hw_buf *buf, const struct hw_binary *binary, uint32_t func);

// Appends `name` or `name/N`.
void hw_put_symbol_name(struct hw_buf *buf, const struct hw_symbol *symbol);

// Finds functions by any of their names.
struct hw_name_index {
    const struct hw_binary *binary;
    struct hw_map by_hash;
    HW_VEC(struct hw_name_link) links;
};

hw_error *hw_name_index_build(const struct hw_binary *binary, struct hw_name_index *index);

// The function that a profile means by `name`, or HW_NONE.
uint32_t hw_name_index_find(const struct hw_name_index *index, const char *name);

void hw_name_index_free(struct hw_name_index *index);
