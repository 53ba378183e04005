// What the two makers of YAML functions share: the one that has CFGs, and the one that has a BAT.
// Nothing outside this folder includes this.
#pragma once

#include "counts/counts.h"
#include "counts/namer.h"

// A block that a YAML function may list, and where it is in its function.
struct hw_block_draft {
    struct hw_yaml_block block;
    uint32_t offset;
    bool is_listed;
};

struct hw_call_draft {
    struct hw_yaml_call call;
    uint32_t block; // an index in `blocks`
};

// Serves one thread. It starts out zeroed but for the first four, which it borrows.
struct hw_outliner {
    const struct hw_binary *binary;
    const struct hw_bat *bat; // NULL unless the binary was rewritten
    struct hw_profile *profile;
    const struct hw_probes *probes; // NULL unless they are wanted, and there
    struct hw_arena arena;          // for the YAML functions' arrays

    // The function at hand. The blocks are in address order; their edges are final.
    HW_VEC(struct hw_block_draft) blocks;
    HW_VEC(struct hw_call_draft) calls;
    struct hw_func_probes func_probes; // by the function's offsets, not by address
};

// Hands the arena to the profile.
void hw_outliner_free(struct hw_outliner *outliner);

// Which of the entry points of `func` is at `offset`, by the BAT if that lists it, else by its CFG.
uint32_t hw_outliner_entry(const struct hw_outliner *outliner, const struct hw_cfgs *cfgs,
                           uint32_t func, uint64_t offset);

// Gives `YAML function` its blocks and its inline tree, and empties the drafts.
hw_error *hw_outliner_finish(struct hw_outliner *outliner, struct hw_yaml_func *yaml_func);

// Adds the YAML functions of the functions that the BAT lists, from the profile's records.
hw_error *hw_outline_moved_funcs(struct hw_outliner *outliner, struct hw_namer *namer,
                                 const struct hw_cfgs *cfgs);
