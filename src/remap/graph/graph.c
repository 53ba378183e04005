// Turns the counts of an old graph into probabilities.
#include "remap/graph/graph.h"

// Only a call can keep a block from reaching its end, so any other shortfall is sampling noise.
static void normalize_block(struct hw_graph_block *block, double inflow)
{
    double outflow = 0, most_calls = 0;
    HW_EACH_OF (edge, block->edges, block->edge_count)
        outflow += edge->prob;
    HW_EACH_OF (call, block->calls, block->call_count)
        most_calls = HW_MAX(most_calls, call->prob);
    block->runs = outflow;
    if (!outflow || most_calls)
        block->runs = HW_MAX(outflow, HW_MAX(inflow + block->entered, most_calls));
    if (!inflow)
        block->entered = block->runs;

    HW_EACH_OF (edge, block->edges, block->edge_count)
        if (edge->prob) {
            edge->mispredict_rate /= edge->prob;
            edge->prob = (float)(edge->prob / block->runs);
        }
    HW_EACH_OF (call, block->calls, block->call_count)
        if (call->prob) {
            call->mispredict_rate /= call->prob;
            call->prob = (float)(call->prob / block->runs);
        }
}

hw_error *hw_graph_normalize(struct hw_graph *graph, struct hw_arena *arena)
{
    double *inflows = HW_NEED(hw_arena_new(arena, double, graph->block_count));
    HW_EACH_OF (block, graph->blocks, graph->block_count)
        HW_EACH_OF (edge, block->edges, block->edge_count)
            if (edge->target == HW_NONE || graph->has_samples)
                edge->prob = 0;
            else
                inflows[edge->target] += edge->prob;
    for (uint32_t i = 0; i < graph->block_count; i++)
        if (graph->has_samples)
            graph->blocks[i].entered = graph->blocks[i].runs;
        else
            normalize_block(&graph->blocks[i], inflows[i]);
    return NULL;
}

double hw_graph_weight(const struct hw_graph *graph)
{
    double weight = 0;
    HW_EACH_OF (block, graph->blocks, graph->block_count)
        weight += block->runs;
    return weight;
}
