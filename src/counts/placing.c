#include "counts/placing.h"

static void add_to_edge(struct hw_func_counts *counts, uint32_t edge, struct hw_edge_count count)
{
    hw_add(&counts->edges[edge].count, count.count);
    hw_add(&counts->edges[edge].mispredicts, count.mispredicts);
}

bool hw_place_edge(struct hw_func_counts *counts, uint32_t from, uint32_t to,
                   struct hw_edge_count count)
{
    const struct hw_cfg *cfg = counts->cfg;
    uint32_t edge = hw_edge_between(cfg, from, to);
    if (edge != HW_NONE) {
        add_to_edge(counts, edge, count);
        return true;
    }
    // An optimizer drops a block that only jumps on, so its profile may pass over one.
    const struct hw_block *source = &cfg->blocks[from];
    if (source->edge_count != 2 || source->exit == HW_EXIT_TABLE)
        return false;
    const struct hw_block *between = &cfg->blocks[cfg->edges[source->first_edge + 1]];
    if (between->edge_count != 1 || cfg->edges[between->first_edge] != to)
        return false;
    add_to_edge(counts, source->first_edge + 1, count);
    add_to_edge(counts, between->first_edge, (struct hw_edge_count){count.count});
    return true;
}

bool hw_can_leave_at(const struct hw_cfg *cfg, uint64_t offset)
{
    if (hw_site_at(cfg, offset))
        return true;
    uint32_t block = hw_block_at(cfg, offset); // a jump table may lead into a fragment
    return block != HW_NONE && cfg->blocks[block].exit == HW_EXIT_TABLE &&
           cfg->blocks[block].last_offset == offset;
}

static int compare_calls(const void *left, const void *right)
{
    const struct hw_call_count *a = &((const struct hw_placed_call *)left)->call,
                               *b = &((const struct hw_placed_call *)right)->call;
    if (a->offset != b->offset)
        return HW_COMPARE(a->offset, b->offset);
    return a->callee != b->callee ? HW_COMPARE(a->callee, b->callee)
                                  : HW_COMPARE(a->callee_offset, b->callee_offset);
}

static bool fold_call(struct hw_placed_call *sum, const struct hw_placed_call *repeat)
{
    if (sum->func != repeat->func || compare_calls(sum, repeat) != 0)
        return false;
    hw_add(&sum->call.count, repeat->call.count);
    hw_add(&sum->call.mispredicts, repeat->call.mispredicts);
    return true;
}

static hw_error *derive(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_counts *counts = context;
    hw_counts_derive(&counts->funcs.at[index]);
    return NULL;
}

hw_error *hw_finish_placing(struct hw_counts *counts, hw_placed_call_vec *calls,
                            const struct hw_env *env)
{
    HW_TRY(hw_sort_by(calls, func));
    hw_sort_ties(calls, func, compare_calls);
    hw_fold(calls, fold_call);
    struct hw_call_count *next =
        HW_NEED(hw_arena_new(&counts->arena, struct hw_call_count, calls->count));
    HW_EACH (placed, calls) {
        struct hw_func_counts *func = hw_counts_of(counts, placed->func);
        if (func->call_count++ == 0)
            func->calls = next;
        *next++ = placed->call;
    }
    return hw_parallel_for_many(env, counts->funcs.count, derive, counts);
}
