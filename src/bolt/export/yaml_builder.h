// What the two makers of YAML functions share: the one that has CFGs, and the one that has a BAT.
// Nothing outside this folder includes this.
#pragma once

#include "bolt/counts.h"
#include "bolt/namer.h"

// A block that a YAML function may list, and where it is in its function.
struct hw_pending_block {
    struct hw_yaml_block block;
    uint32_t offset;
    bool is_listed;
};

struct hw_pending_call {
    struct hw_yaml_call call;
    uint32_t block; // an index in `blocks`
};

// Serves one thread. It starts out zeroed but for the first five, which it borrows.
struct hw_yaml_builder {
    const struct hw_binary *binary;
    const struct hw_bat *bat; // NULL unless the binary was rewritten
    const struct hw_bolt_view *view;
    struct hw_profile *profile;
    const struct hw_probes *probes; // NULL unless they are wanted, and there
    struct hw_arena arena;          // for the YAML functions' arrays

    // The function at hand. The blocks are in address order; their edges are final.
    HW_VEC(struct hw_pending_block) blocks;
    HW_VEC(struct hw_pending_call) calls;
    struct hw_func_probes func_probes; // by the function's offsets, not by address
};

// Hands the arena to the profile.
void hw_yaml_builder_free(struct hw_yaml_builder *builder);

// Which of the entry points of `func` is at `offset`, by the BAT if that lists it, else by its CFG.
uint32_t hw_yaml_builder_entry(const struct hw_yaml_builder *builder, uint32_t func,
                               uint64_t offset);

// Gives `YAML function` its blocks and its inline tree, and empties the pending blocks and calls.
hw_error *hw_yaml_builder_finish(struct hw_yaml_builder *builder, struct hw_yaml_func *listed);

// Adds the YAML for the functions that the BAT lists, from the profile's records.
hw_error *hw_describe_moved_funcs(struct hw_yaml_builder *builder, struct hw_namer *namer);
