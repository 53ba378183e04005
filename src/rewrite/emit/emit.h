// From instructions to bytes. That takes two steps, because the size of the new code decides where
// in the file it goes.
#pragma once

#include "rewrite/ir.h"

enum { HW_CACHE_LINE = 64 };

// Gives each instruction its size and its offset, and each copy its place. This fills a zeroed map
// as if the new code started at address 0, and returns the size of that code.
hw_error *hw_assemble(struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                      uint64_t *size);

// What hw_emit() writes to.
struct hw_emission {
    uint8_t *input;       // the loaded part of the input, at its offsets in the file
    uint8_t *code;        // room for the new code, full of traps
    uint64_t address;     // of that; a multiple of HW_CACHE_LINE
    uint32_t label_count; // the entries of jump tables that now lead to a copy
};

// Moves the map to the address of the new code and writes the copies. Then leads execution there:
// from pointers, from jump tables, and from the code that stays.
hw_error *hw_emit(const struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                  struct hw_emission *emission);

// A step of hw_assemble(). Returns the end of the last copy.
uint64_t hw_place_copies(const struct hw_ir *ir, struct hw_address_map *map);
