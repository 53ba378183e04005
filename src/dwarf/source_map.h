// Where each instruction of some functions comes from: its line, and the calls that were inlined on
// the way to it.
#pragma once

#include "base/vec.h"
#include "dwarf/lines.h"

// A function with code of its own, or one inlined copy. The strings live as long as the hw_lines.
struct hw_scope {
    const char *name, *linkage_name; // either may be NULL
    uint32_t line;                   // of the function's declaration
    uint32_t parent;                 // an earlier scope; HW_NONE unless it was inlined
    struct hw_source_line call;      // where in the parent
};

struct hw_source_range {
    uint64_t start, end;
    uint32_t scope;         // the innermost
    bool follows_statement; // of its line, and closely; code that was moved out of a loop does not
    struct hw_source_line source;
};

struct hw_source_map {
    HW_VEC(struct hw_scope) scopes;
    HW_VEC(struct hw_source_range) ranges; // by address; they do not overlap
    const char *producer;                  // the compiler of the most ranges, or NULL
};

// Fills a zeroed map with all of each function that holds one of the sorted `addresses`.
hw_error *hw_source_map_read(struct hw_source_map *map, struct hw_lines *lines,
                             const hw_u64_vec *addresses, const struct hw_env *env);
void hw_source_map_free(struct hw_source_map *map);

// NULL if there is none.
const struct hw_source_range *hw_source_range_at(const struct hw_source_map *map, uint64_t address);
