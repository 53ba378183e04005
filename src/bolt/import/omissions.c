// BOLT's files leave some edges out:
//
// - a fall-through into a label that BOLT does not know, or past a recursive call;
// - in fdata, all fall-throughs of a function that it gives up on;
// - in YAML, a branch to the function's start, which counts as an entry there.
//
// What enters a block and is not seen to leave must have taken such an edge.
#include "bolt/import/import.h"

struct restorer {
    struct hw_func_counts *counts;
    const struct hw_bolt_cfg *bolt;
    uint64_t address;
    bool is_yaml;
};

static bool ends_in_recursion(const struct restorer *restorer, const struct hw_block *block)
{
    return block->exit == HW_EXIT_FALL && block->ends_in_call &&
           hw_site_at(restorer->counts->cfg, block->last_offset)->target == restorer->address;
}

// The edge of a block that the file has no place for, or HW_NONE.
static uint32_t omitted_edge(const struct restorer *restorer, uint32_t id)
{
    const struct hw_cfg *cfg = restorer->counts->cfg;
    const struct hw_block *block = &cfg->blocks[id];
    uint32_t edge = restorer->is_yaml && !restorer->bolt->refusal && block->exit != HW_EXIT_TABLE
                        ? hw_edge_between(cfg, id, 0)
                        : HW_NONE;
    if (edge != HW_NONE || (edge = hw_fall_through_edge(block)) == HW_NONE)
        return edge;
    bool is_omitted = (restorer->bolt->refusal && !restorer->is_yaml) ||
                      ends_in_recursion(restorer, block) ||
                      (!restorer->bolt->is_true &&
                       hw_block_starting_at(&restorer->bolt->cfg, block[1].offset) == HW_NONE);
    return is_omitted ? edge : HW_NONE;
}

static uint64_t seen_leaving(const struct hw_func_counts *counts, const struct hw_block *block)
{
    uint64_t sum = 0;
    HW_EACH_OF (edge, counts->edges + block->first_edge, block->edge_count)
        hw_add(&sum, edge->count);
    if (block->exit == HW_EXIT_BRANCH_TAIL_CALL)
        for (size_t i =
                 hw_lower_bound(counts->calls, counts->call_count, offset, block->last_offset);
             i < counts->call_count && counts->calls[i].offset == block->last_offset; i++)
            hw_add(&sum, counts->calls[i].count);
    return sum;
}

// Takes from the entries what the edges bring to the first block.
static bool separate_entries(struct hw_func_counts *counts)
{
    uint64_t listed = counts->entered;
    for (uint32_t edge = 0; edge < counts->cfg->edge_count; edge++)
        if (counts->cfg->edges[edge] == 0) {
            counts->edges[edge].count = HW_MIN(counts->edges[edge].count, counts->entered);
            counts->blocks[0].entered = counts->entered -= counts->edges[edge].count;
        }
    return counts->entered != listed;
}

// Here a block's `executed` is only what has been seen to enter it.
static void restore_edges(const struct restorer *restorer, uint32_t first)
{
    struct hw_func_counts *counts = restorer->counts;
    const struct hw_cfg *cfg = counts->cfg;
    HW_EACH_OF (block, counts->blocks, cfg->block_count) {
        block->executed = block->entered;
        hw_add(&block->executed, block->caught);
    }
    for (uint32_t edge = 0; edge < cfg->edge_count; edge++)
        if (cfg->edges[edge] || !restorer->is_yaml)
            hw_add(&counts->blocks[cfg->edges[edge]].executed, counts->edges[edge].count);
    for (uint32_t id = first; id < cfg->block_count; id++) {
        uint32_t edge = omitted_edge(restorer, id);
        if (edge == HW_NONE || counts->edges[edge].count)
            continue;
        uint64_t inflow = counts->blocks[id].executed;
        uint64_t rest = inflow - HW_MIN(inflow, seen_leaving(counts, &cfg->blocks[id]));
        counts->edges[edge].count = rest;
        hw_add(&counts->blocks[cfg->edges[edge]].executed, rest);
        if (ends_in_recursion(restorer, &cfg->blocks[id]))
            counts->blocks[id].recursive_returns = rest;
    }
}

void hw_restore_omissions(struct hw_counts *counts, const struct hw_bolt_view *view, bool is_yaml)
{
    HW_EACH_OF (func, counts->funcs.at,
                counts->kind == HW_PROFILE_SAMPLES ? 0 : counts->funcs.count) {
        struct restorer restorer = {func, view->by_func[func->func],
                                    counts->cfgs->binary->funcs.at[func->func].address, is_yaml};
        uint32_t first = 0;
        if (func->misfit > func->weight / 2 || (is_yaml && restorer.bolt->refusal && !func->weight))
            continue; // nothing is known of its flow
        while (first < func->cfg->block_count && omitted_edge(&restorer, first) == HW_NONE)
            first++;
        bool is_changed = first < func->cfg->block_count;
        if (is_changed)
            restore_edges(&restorer, first);
        if ((is_yaml && separate_entries(func)) || is_changed)
            hw_counts_derive(func);
    }
}
