// When one version of a function has a call and the other has the callee's code, inlining the
// callee's graph into the first makes the two alike again.
//
// The block of the call is cut in two, and the callee's blocks go between the halves.
#include "remap/graph/graph.h"

struct inliner {
    struct hw_graph *graph;
    struct hw_arena *arena;
    uint32_t shift; // the positions that callees have taken so far
};

static struct hw_graph_block *append(struct inliner *inliner, const struct hw_graph_block *block,
                                     uint32_t position)
{
    struct hw_graph_block *copy = &inliner->graph->blocks[inliner->graph->block_count++];
    *copy = *block;
    copy->position = position;
    return copy;
}

static hw_error *link_to(struct inliner *inliner, struct hw_graph_block *block, uint32_t target,
                         enum hw_crossing crossing)
{
    block->edges = HW_NEED(hw_arena_new(inliner->arena, struct hw_graph_edge, 1));
    block->edges[0] = (struct hw_graph_edge){.target = target, .prob = 1, .crossing = crossing};
    block->edge_count = 1;
    block->is_spliced = true;
    return NULL;
}

static hw_error *own_edges(struct inliner *inliner, struct hw_graph_block *block)
{
    block->edges = HW_NEED(
        hw_arena_copy(inliner->arena, block->edges, block->edge_count, sizeof *block->edges));
    return NULL;
}

static hw_error *append_callee(struct inliner *inliner, const struct hw_graph *inlined,
                               uint32_t position, double calls)
{
    uint32_t first = inliner->graph->block_count;
    double scale = inlined->blocks[0].entered ? calls / inlined->blocks[0].entered : 0;
    HW_EACH_OF (original, inlined->blocks, inlined->block_count) {
        struct hw_graph_block *block = append(inliner, original, position + original->position);
        block->runs *= scale;
        block->entered = original == inlined->blocks ? 0 : block->entered * scale;
        block->is_entry = false;
        block->is_spliced = original == inlined->blocks;
        HW_TRY(own_edges(inliner, block));
        HW_EACH_OF (edge, block->edges, block->edge_count)
            if (edge->target != HW_NONE)
                edge->target += first;
        if (!block->edge_count)
            HW_TRY(link_to(inliner, block, first + inlined->block_count, HW_OUT_OF_CALLEE));
    }
    return NULL;
}

// Ends the last block, which is what is left of `caller`, at the call. Appends the callee, and then
// the rest of the block.
static hw_error *split_at_call(struct inliner *inliner, const struct hw_graph_block *caller,
                               const struct hw_inline_site *site)
{
    struct hw_graph_block *head = &inliner->graph->blocks[inliner->graph->block_count - 1];
    struct hw_graph_block rest = *head;
    struct hw_graph_call *call = &caller->calls[site->call];
    head->call_count = (uint32_t)(call - head->calls);
    HW_TRY(link_to(inliner, head, inliner->graph->block_count, HW_INTO_CALLEE));
    HW_TRY(append_callee(inliner, site->inlined, head->position + 1, caller->runs * call->prob));

    inliner->shift += site->inlined->position_count + 1;
    rest.calls = call + 1;
    rest.call_count = caller->call_count - site->call - 1;
    rest.entered = 0;
    rest.is_entry = false;
    rest.is_spliced = true;
    append(inliner, &rest, caller->position + inliner->shift);
    return NULL;
}

hw_error *hw_graph_inline(const struct hw_graph *caller, const struct hw_inline_site *sites,
                          size_t count, struct hw_arena *arena, struct hw_graph *graph)
{
    uint32_t *moved_to = HW_NEED(hw_arena_new(arena, uint32_t, caller->block_count));
    uint32_t block_count = 0;
    for (uint32_t i = 0, next = 0; i < caller->block_count; i++)
        for (moved_to[i] = block_count++; next < count && sites[next].block == i; next++)
            block_count += sites[next].inlined->block_count + 1;

    *graph = *caller;
    graph->blocks = HW_NEED(hw_arena_new(arena, struct hw_graph_block, block_count));
    graph->block_count = 0;
    struct inliner inliner = {graph, arena};
    for (uint32_t i = 0, next = 0; i < caller->block_count; i++) {
        const struct hw_graph_block *original = &caller->blocks[i];
        struct hw_graph_block *block =
            append(&inliner, original, original->position + inliner.shift);
        HW_TRY(own_edges(&inliner, block));
        HW_EACH_OF (edge, block->edges, block->edge_count)
            if (edge->target != HW_NONE)
                edge->target = moved_to[edge->target];
        for (; next < count && sites[next].block == i; next++)
            HW_TRY(split_at_call(&inliner, original, &sites[next]));
    }
    graph->position_count += inliner.shift;
    return NULL;
}
