// From instructions to bytes. That takes two steps, because the size of the new code decides where
// in the file it goes.
#pragma once

#include "rewrite/elf/image.h"
#include "rewrite/ir.h"

enum { HW_CACHE_LINE = 64 };

// Gives each instruction its size and its offset, and each copy its place. This fills a zeroed map
// as if the new code started at address 0, and returns the size of that code.
hw_error *hw_assemble(struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                      uint64_t *size);

// Moves the map to the address of the image's new code, which has room for it, and writes the
// copies. Then leads execution there: from pointers, from jump tables, and from the code that
// stays. Counts the entries of jump tables that it has changed.
hw_error *hw_emit(const struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                  struct hw_image *image, uint32_t *label_count);

// Steps of hw_assemble(). The second returns the end of the copies and their jump tables.
hw_error *hw_add_stubs(const struct hw_analysis *analysis, struct hw_ir_func *func);
hw_error *hw_place_copies(struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                          uint64_t *size);
