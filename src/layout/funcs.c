// The order of functions, by cache-directed sort: a call is worth more the shorter it is, and hot
// code should not be diluted with lukewarm code, because that makes its pages less likely to stay
// in the TLB.
#include "layout/chains.h"
#include "layout/layout.h"

#include <math.h>

enum { CACHE_ENTRIES = 16, CACHE_ENTRY_SIZE = 2048, MOST_CALLERS = 256 };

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

struct call_graph {
    struct hw_piece_graph *graph;
    const struct hw_func_layout *funcs;
    uint32_t *piece_of;     // by function of the binary, or HW_NONE
    uint64_t *direct_calls; // by piece
};

// `offset` is where the call will be in the caller, which is the next piece.
static hw_error *add_call(struct call_graph *calls, const struct hw_call_count *call,
                          uint64_t offset)
{
    uint32_t caller = (uint32_t)calls->graph->pieces.count;
    uint32_t callee = call->callee == HW_NONE ? HW_NONE : calls->piece_of[call->callee];
    if (callee == HW_NONE)
        return NULL;
    const struct hw_site *site = hw_site_at(calls->funcs[caller].counts->cfg, call->offset);
    if (site && site->target && call->callee_offset == 0)
        hw_add(&calls->direct_calls[callee], call->count);

    // What everybody calls cannot be near them all, and would only draw cold callers into hot code.
    if (call->count < calls->funcs[callee].counts->entered / MOST_CALLERS)
        return NULL;
    return hw_vec_push(&calls->graph->links, {caller, callee, offset, (double)call->count});
}

static hw_error *add_func(struct call_graph *calls, const struct hw_func_layout *func)
{
    const struct hw_func_counts *counts = func->counts;
    struct hw_piece piece = {.size = 1};
    HW_EACH_OF (id, func->blocks, func->hot_count) {
        const struct hw_block *block = &counts->cfg->blocks[*id];
        for (size_t i = hw_lower_bound(counts->calls, counts->call_count, offset, block->offset);
             i < counts->call_count && counts->calls[i].offset <= block->last_offset; i++)
            HW_TRY(add_call(calls, &counts->calls[i],
                            piece.size + counts->calls[i].offset - block->offset));
        piece.size += block->size;
        piece.heat += (double)counts->blocks[*id].executed * block->size;
    }
    return hw_vec_push(&calls->graph->pieces, piece);
}

hw_error *hw_find_calls(struct hw_layout *layout, const struct hw_binary *binary)
{
    size_t count = layout->funcs.count;
    HW_SCOPED(hw_arena_free) struct hw_arena arena = {0};
    layout->calls = HW_NEED(hw_arena_new(&layout->arena, struct hw_piece_graph, 1));
    struct call_graph calls = {layout->calls, layout->funcs.at,
                               HW_NEED(hw_arena_new(&arena, uint32_t, binary->funcs.count)),
                               HW_NEED(hw_arena_new(&arena, uint64_t, count))};
    memset(calls.piece_of, 0xff, binary->funcs.count * sizeof *calls.piece_of);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t func = calls.funcs[i].counts->func;
        if (!binary->funcs.at[func].is_plt)
            calls.piece_of[func] = i;
    }
    HW_EACH_OF (func, calls.funcs, count)
        HW_TRY(add_func(&calls, func));
    for (size_t i = 0; i < count; i++)
        layout->funcs.at[i].is_called_indirectly =
            calls.funcs[i].counts->entered > calls.direct_calls[i];
    return NULL;
}

hw_error *hw_order_funcs(const struct hw_layout *layout, hw_u32_vec *order)
{
    for (uint32_t i = 0; i < layout->funcs.count; i++)
        HW_TRY(hw_vec_push(order, i));
    return layout->calls ? hw_graph_order(layout->calls, &cache_directed, order->at) : NULL;
}
