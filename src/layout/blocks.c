// The order of one function's blocks. The model is the extended TSP of Newell and Pupyrev
// ("Improved Basic Block Reordering", 2020): a fall-through is worth most, and a short jump a
// little, since its target may be in the cache already.
#include "layout/chains.h"
#include "layout/connect.h"
#include "layout/layout.h"

enum { FORWARD_REACH = 1024, BACKWARD_REACH = 640 };

static double jump_score(int64_t distance)
{
    if (distance == 0)
        return 1;
    double far =
        distance > 0 ? (double)distance / FORWARD_REACH : (double)-distance / BACKWARD_REACH;
    return far < 1 ? 0.1 * (1 - far) : 0;
}

static const struct hw_chain_model ext_tsp = {
    .score = jump_score,
    .max_length = 4096,
    .max_split_length = 128,
    .keeps_first = true,
};

static hw_error *add_jumps(struct hw_piece_graph *graph, const struct hw_cfg *cfg,
                           const struct hw_connected *counts, uint32_t from,
                           const uint32_t *piece_of)
{
    const struct hw_block *block = &cfg->blocks[from];
    for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count; edge++) {
        uint32_t to = cfg->edges[edge];
        if (!counts->edges[edge] || !counts->blocks[to])
            continue;
        struct hw_link link = {piece_of[from], piece_of[to], block->size,
                               (double)counts->edges[edge]};
        if (block->exit == HW_EXIT_TABLE)
            link.offset--; // it jumps even to the next block
        else if (block->edge_count == 1)
            link.count *= 1.05; // falling through here also saves an instruction
        HW_TRY(hw_vec_push(&graph->links, link));
    }
    return NULL;
}

hw_error *hw_order_blocks(struct hw_func_layout *func)
{
    const struct hw_cfg *cfg = func->counts->cfg;
    if (cfg->block_count == 0)
        return NULL;
    uint64_t room[1024];
    HW_SCOPED(hw_arena_free) struct hw_arena arena = {.next = (char *)room, .room = sizeof room};
    struct hw_connected counts;
    HW_TRY(hw_connect(func->counts, &arena, &counts));
    HW_SCOPED(hw_graph_free) struct hw_piece_graph graph = {0};
    HW_SCOPED(hw_vec_free) hw_u32_vec block_of = {0}, piece_of = {0};
    HW_TRY(hw_vec_reserve(&block_of, cfg->block_count));
    HW_TRY(hw_vec_reserve(&piece_of, cfg->block_count));
    HW_TRY(hw_vec_reserve(&graph.pieces, cfg->block_count));
    HW_TRY(hw_vec_reserve(&graph.links, cfg->edge_count));
    for (uint32_t block = 0; block < cfg->block_count; block++) {
        HW_TRY(hw_vec_push(&piece_of, (uint32_t)block_of.count));
        if (!counts.blocks[block])
            continue;
        uint32_t size = cfg->blocks[block].size;
        HW_TRY(hw_vec_push(&graph.pieces, {size, (double)counts.blocks[block] * size}));
        HW_TRY(hw_vec_push(&block_of, block));
    }
    HW_EACH (block, &block_of)
        HW_TRY(add_jumps(&graph, cfg, &counts, *block, piece_of.at));
    HW_TRY(hw_graph_order(&graph, &ext_tsp, func->blocks));

    func->hot_count = (uint32_t)block_of.count;
    HW_EACH_OF (piece, func->blocks, func->hot_count)
        *piece = block_of.at[*piece];
    for (uint32_t block = 0, placed = func->hot_count; block < cfg->block_count; block++)
        if (!counts.blocks[block])
            func->blocks[placed++] = block;
    return NULL;
}
