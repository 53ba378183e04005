// What the two makers of outlines share: the one that has CFGs, and the one that has a BAT. Nothing
// outside this folder includes this.
#pragma once

#include "attribute/counts.h"
#include "attribute/namer.h"

// A block that an outline may list, and where it is in its function.
struct hw_block_draft {
    struct hw_outline_block block;
    uint32_t offset;
    bool is_listed;
};

struct hw_call_draft {
    struct hw_outline_call call;
    uint32_t block; // an index in `blocks`
};

struct hw_outliner {
    const struct hw_binary *binary;
    const struct hw_bat *bat; // NULL unless the binary was rewritten
    struct hw_profile *profile;
    struct hw_namer namer;
    struct hw_probes *probes; // NULL unless they are wanted, and there

    // The function at hand. The blocks are in address order; their edges are final.
    HW_VEC(struct hw_block_draft) blocks;
    HW_VEC(struct hw_call_draft) calls;
    struct hw_func_probes func_probes; // by the function's offsets, not by address
};

hw_error *hw_outliner_init(struct hw_outliner *outliner, const struct hw_binary *binary,
                           const struct hw_outline_options *options, struct hw_profile *profile);
void hw_outliner_free(struct hw_outliner *outliner);

// Which of the entry points that the BAT lists for `func` is at `offset`; HW_NONE if it lists none.
uint32_t hw_outliner_moved_entry(const struct hw_outliner *outliner, uint32_t func,
                                 uint64_t offset);

// Completes `outline`, whose `func` is one of the binary, from the drafts, and adds it.
hw_error *hw_outliner_add(struct hw_outliner *outliner, struct hw_outline outline);

// Adds the outlines of the functions that the BAT lists, from the profile's records.
hw_error *hw_outline_moved_funcs(struct hw_outliner *outliner, const struct hw_cfgs *cfgs);
