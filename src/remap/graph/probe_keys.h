// Keys by which a pseudo probe is recognised in another build.
//
// A probe has two. One names it with the whole path of inlined calls that leads to it, and the
// other holds whatever that path is. Both include the checksum of its source function, whose probes
// are numbered anew when it changes.
#pragma once

#include "remap/graph/graph.h"

enum { HW_KEYS_PER_PROBE = 2 };

// Hashes the path from the root to each node of an inline tree.
hw_error *hw_hash_inline_paths(const struct hw_inline_node *tree, size_t count,
                               struct hw_arena *arena, uint64_t **paths);

// Appends a probe's keys to those of `block`, which has room for them.
void hw_add_probe_keys(struct hw_graph_block *block, const struct hw_inline_node *node,
                       uint64_t path, uint32_t index);
