// A profile as compilers know it: counts at the locations of source functions. A function that was
// inlined has an instance of its own, below the location of its call.
#pragma once

#include "base/map.h"
#include "dwarf/source_map.h"
#include "export/coverage.h"

// A location is a line's distance from the function's first, or a probe's index; and below that,
// a discriminator.
static inline uint64_t hw_location_of(uint32_t offset, uint32_t discriminator)
{
    return (uint64_t)offset << 32 | discriminator;
}

struct hw_tree_span {
    uint32_t first, count;
};

struct hw_instance {
    uint64_t call;                       // its location in the parent
    uint32_t name, parent;               // HW_NONE for a function's own code
    uint64_t total;                      // with its inlined callees
    uint64_t head;                       // how often it was called
    uint64_t checksum;                   // of a function with pseudo probes
    struct hw_tree_span counts, callees; // in `counts` and `order`, once the tree is sorted
};

// The count of a location, or of the calls from there to one target.
struct hw_location_count {
    uint64_t location, count;
    uint32_t instance;
    uint32_t target; // a name, or HW_NONE
};

struct hw_tree {
    struct hw_strings names;
    HW_VEC(struct hw_instance) instances; // each after its parent
    struct hw_strings instance_keys;
    // Once it is sorted: by instance and location, each followed by its targets, the hottest first.
    HW_VEC(struct hw_location_count) counts;
    hw_u32_vec order;          // instances by parent and call
    struct hw_tree_span roots; // in `order`, the hottest first
    bool has_probes;
};

// These three fill a zeroed tree, and sort it. LLVM's discriminators are packed, unless they are
// flow-sensitive: they hold a base, and the factor by which a loop was unrolled.
hw_error *hw_tree_from_lines(struct hw_tree *tree, const struct hw_coverage *coverage,
                             const struct hw_source_map *map, bool are_packed);
hw_error *hw_tree_for_gcc(struct hw_tree *tree, const struct hw_coverage *coverage,
                          const struct hw_source_map *map, bool has_discriminators);
hw_error *hw_tree_from_probes(struct hw_tree *tree, const struct hw_coverage *coverage,
                              const struct hw_probes *probes);
void hw_tree_free(struct hw_tree *tree);

// For those three.

// Finds or adds an instance.
hw_error *hw_tree_enter(struct hw_tree *tree, uint32_t parent, uint64_t call, struct hw_string name,
                        uint32_t *instance);
// Also joins the counts of each location.
enum hw_join { HW_JOIN_MAXIMUM, HW_JOIN_SUM };
hw_error *hw_tree_sort(struct hw_tree *tree, enum hw_join join);

static inline const char *hw_tree_name(const struct hw_tree *tree, uint32_t name)
{
    return tree->names.items.at[name].text;
}
