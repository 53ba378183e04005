// Graphs from YAML, which lists the blocks that ran, with their hashes and probes.
#include "remap/graph/probe_keys.h"

static hw_error *copy_yaml_block(const struct hw_yaml_func *yaml_func,
                                 const struct hw_yaml_block *from, const uint64_t *paths,
                                 struct hw_arena *arena, struct hw_graph_block *block)
{
    block->edges = HW_NEED(hw_arena_new(arena, struct hw_graph_edge, from->edge_count));
    block->calls = HW_NEED(hw_arena_new(arena, struct hw_graph_call, from->call_count));
    block->probes = HW_NEED(hw_arena_new(arena, uint32_t, HW_KEYS_PER_PROBE * from->probe_count));
    HW_EACH_OF (edge, from->edges, from->edge_count) {
        size_t rank = hw_rank(yaml_func->blocks, yaml_func->block_count, id, edge->target);
        bool is_listed = rank > 0 && yaml_func->blocks[rank - 1].id == edge->target;
        block->edges[block->edge_count++] = (struct hw_graph_edge){
            is_listed ? (uint32_t)rank - 1 : HW_NONE, (float)edge->count, (float)edge->mispredicts};
    }
    HW_EACH_OF (call, from->calls, from->call_count)
        if (call->count)
            block->calls[block->call_count++] = (struct hw_graph_call){
                call->offset, call->callee, (float)call->count, (float)call->mispredicts};
    HW_EACH_OF (probe, from->probes, from->probe_count)
        if (probe->kind == HW_PROBE_BLOCK && probe->node < yaml_func->node_count)
            hw_add_probe_keys(block, &yaml_func->nodes[probe->node], paths[probe->node],
                              probe->index);
    return NULL;
}

// YAML gives no sizes, but a block's hash holds the low bits of its offset.
static void measure_yaml_func(struct hw_graph *graph, bool is_depth_first)
{
    enum { USUAL_BLOCK_SIZE = 20 };
    uint64_t offset = 0, position = 0;
    for (uint32_t i = 1; i < graph->block_count && !is_depth_first; i++) {
        struct hw_graph_block *before = &graph->blocks[i - 1], *block = before + 1;
        if (!before->hash || !block->hash)
            break;
        uint16_t distance = (uint16_t)(block->hash - before->hash);
        if (block->position == before->position + 1)
            before->size = distance;
        offset += distance;
        position = block->position;
    }
    graph->size = (uint32_t)(offset + (graph->position_count - position) * USUAL_BLOCK_SIZE);
}

hw_error *hw_graph_from_yaml(const struct hw_profile *profile, const struct hw_yaml_func *yaml_func,
                             struct hw_arena *arena, struct hw_graph *graph)
{
    *graph = (struct hw_graph){
        .blocks = HW_NEED(hw_arena_new(arena, struct hw_graph_block, yaml_func->block_count)),
        .block_count = yaml_func->block_count,
        .position_count = HW_MAX(yaml_func->cfg_block_count, yaml_func->block_count),
        .has_samples = profile->kind == HW_PROFILE_SAMPLES,
    };
    uint64_t *paths;
    HW_TRY(hw_hash_inline_paths(yaml_func->nodes, yaml_func->node_count, arena, &paths));
    for (uint32_t i = 0; i < yaml_func->block_count; i++) {
        const struct hw_yaml_block *block = &yaml_func->blocks[i];
        graph->blocks[i] = (struct hw_graph_block){
            .func = yaml_func->func,
            .id = block->id,
            .position = HW_MIN(block->id, graph->position_count - 1),
            .insn_count = block->insn_count,
            .hash = profile->has_std_hashes ? 0 : block->hash,
            .runs = (double)block->samples,
            .entered = (double)HW_MAX(block->entered, block->id == 0 ? yaml_func->entered : 0),
            .is_entry = block->id == 0 || block->entered,
        };
        HW_TRY(copy_yaml_block(yaml_func, block, paths, arena, &graph->blocks[i]));
    }
    measure_yaml_func(graph, profile->dfs_order);
    return hw_graph_normalize(graph, arena);
}
