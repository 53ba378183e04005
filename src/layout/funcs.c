// The order of functions, by cache-directed sort: a call is worth more the shorter it is, and hot
// code should not be diluted with lukewarm code, because that makes its pages less likely to stay
// in the TLB.
#include "layout/chains.h"
#include "layout/layout.h"

#include <math.h>

enum { CACHE_ENTRIES = 16, CACHE_ENTRY_SIZE = 2048 };

static double call_score(int64_t distance)
{
    return 1 / sqrt(sqrt(fabs((double)distance) + 0.1));
}

// How much of the execution of `code` finds it evicted since its last use.
static double expected_misses(struct hw_piece code, struct hw_piece all)
{
    double share = code.heat / (double)code.size * CACHE_ENTRY_SIZE / all.heat;
    double evicted = share < 1 ? 1 - share : 0;
    for (int entries = 1; entries < CACHE_ENTRIES; entries *= 2)
        evicted *= evicted;
    return code.heat / 64 * evicted;
}

static double merit(double gain, struct hw_piece a, struct hw_piece b, struct hw_piece all)
{
    struct hw_piece both = {a.size + b.size, a.heat + b.heat};
    gain += 0.25 * (expected_misses(a, all) + expected_misses(b, all) - expected_misses(both, all));
    return gain / (double)HW_MIN(a.size, b.size);
}

static const struct hw_chain_model cache_directed = {
    .score = call_score,
    .merit = merit,
    .max_length = 512,
};

// Adds a function's hot code as a piece, and its calls as links.
static hw_error *add_func(struct hw_graph *graph, const struct hw_func_layout *func,
                          const uint32_t *piece_of, uint64_t *direct_calls)
{
    const struct hw_func_counts *counts = func->counts;
    struct hw_piece piece = {.size = 1};
    HW_EACH_OF (id, func->blocks, func->hot_count) {
        const struct hw_block *block = &counts->cfg->blocks[*id];
        for (size_t i = hw_lower_bound(counts->calls, counts->call_count, offset, block->offset);
             i < counts->call_count && counts->calls[i].offset <= block->last_offset; i++) {
            const struct hw_call_count *call = &counts->calls[i];
            uint32_t callee = call->callee == HW_NONE ? HW_NONE : piece_of[call->callee];
            if (callee == HW_NONE)
                continue;
            HW_TRY(hw_vec_push(&graph->links,
                               {(uint32_t)graph->pieces.count, callee,
                                piece.size + call->offset - block->offset, (double)call->count}));
            const struct hw_site *site = hw_site_at(counts->cfg, call->offset);
            if (site && site->target && call->callee_offset == 0)
                hw_add(&direct_calls[callee], call->count);
        }
        piece.size += block->size;
        piece.heat += (double)counts->blocks[*id].executed * block->size;
    }
    return hw_vec_push(&graph->pieces, piece);
}

hw_error *hw_order_funcs(struct hw_layout *layout, const struct hw_binary *binary)
{
    size_t count = layout->funcs.count;
    HW_SCOPED(hw_arena_free) struct hw_arena scratch = {0};
    struct hw_func_layout *funcs = HW_NEED(hw_arena_copy_vec(&scratch, &layout->funcs));
    uint32_t *order = HW_NEED(hw_arena_new(&scratch, uint32_t, count));
    uint64_t *direct_calls = HW_NEED(hw_arena_new(&scratch, uint64_t, count));
    uint32_t *piece_of = HW_NEED(hw_arena_new(&scratch, uint32_t, binary->funcs.count));
    memset(piece_of, 0xff, binary->funcs.count * sizeof *piece_of);
    for (uint32_t i = 0; i < count; i++)
        if (binary->funcs.at[funcs[i].counts->func].refusal != HW_REFUSAL_PLT)
            piece_of[funcs[i].counts->func] = i;

    HW_SCOPED(hw_graph_free) struct hw_graph graph = {0};
    HW_EACH_OF (func, funcs, count)
        HW_TRY(add_func(&graph, func, piece_of, direct_calls));
    HW_TRY(hw_graph_order(&graph, &cache_directed, order));
    for (size_t i = 0; i < count; i++) {
        struct hw_func_layout *func = &layout->funcs.at[i];
        *func = funcs[order[i]];
        func->is_called_indirectly = func->counts->entered > direct_calls[order[i]];
    }
    return NULL;
}
