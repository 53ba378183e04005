#include "remap/graph/probe_keys.h"

static uint64_t mix(uint64_t a, uint64_t b, uint64_t c)
{
    return hw_hash((uint64_t[]){a, b, c}, 3 * sizeof a);
}

hw_error *hw_hash_inline_paths(const struct hw_inline_node *tree, size_t count,
                               struct hw_arena *arena, uint64_t **paths)
{
    *paths = HW_NEED(hw_arena_new(arena, uint64_t, count)); // the root's is 0: it may be renamed
    for (size_t i = 1; i < count; i++)
        (*paths)[i] = mix((*paths)[tree[i].parent], tree[i].guid, tree[i].call_site);
    return NULL;
}

void hw_add_probe_keys(struct hw_graph_block *block, const struct hw_inline_node *node,
                       uint64_t path, uint32_t index)
{
    block->probes[block->probe_count++] = (uint32_t)mix(path, node->checksum, index);
    block->probes[block->probe_count++] = (uint32_t)mix(node->guid, node->checksum, index);
}
