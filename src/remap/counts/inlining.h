// Calls that only one of the two versions of a function makes: signs of inlining or outlining.
#pragma once

#include "remap/counts/alignment.h"

struct hw_unmatched_call {
    struct hw_inline_site site; // without the callee's graph
    uint32_t callee;
};

struct hw_unmatched_calls {
    struct hw_unmatched_call *at;
    size_t count;
};

// Finds those that are hot enough to matter.
hw_error *hw_find_unmatched_calls(const struct hw_alignment *alignment, struct hw_arena *arena,
                                  struct hw_unmatched_calls *old, struct hw_unmatched_calls *new);

// Inlines their callees into both graphs. The new callees have been hashed.
hw_error *hw_inline_unmatched_calls(const struct hw_remapping *remapping,
                                    struct hw_unmatched_calls old_calls,
                                    struct hw_unmatched_calls new_calls, struct hw_arena *arena,
                                    struct hw_graph *old, struct hw_graph *new);
