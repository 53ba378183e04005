// Each block is an arc between two nodes, and the root stands for the world outside the function.
#include "remap/balance.h"

#include "remap/odds.h"

enum { OUTSIDE };

static uint32_t top_of(uint32_t block)
{
    return 2 * block + 1;
}

static uint32_t bottom_of(uint32_t block)
{
    return 2 * block + 2;
}

hw_error *hw_wishes_init(struct hw_wishes *wishes, const struct hw_cfg *cfg, struct hw_arena *arena)
{
    wishes->blocks = HW_NEED(hw_arena_new(arena, struct hw_block_wishes, cfg->block_count));
    wishes->edges = HW_NEED(hw_arena_new(arena, struct hw_wish, cfg->edge_count));
    return NULL;
}

struct gates {
    bool is_target, can_leave, reaches_exit;
};

// Flow may leave an endless loop, too: by exit() or a signal, the program did.
static void find_gates(const struct hw_cfg *cfg, struct gates *gates)
{
    HW_EACH_OF (target, cfg->edges, cfg->edge_count)
        gates[*target].is_target = true;
    for (uint32_t i = 0; i < cfg->block_count; i++)
        gates[i].can_leave = gates[i].reaches_exit =
            cfg->blocks[i].edge_count == 0 || cfg->blocks[i].exit == HW_EXIT_BRANCH_TAIL_CALL;

    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = cfg->block_count; i-- > 0;)
            HW_EACH_OF (target, cfg->edges + cfg->blocks[i].first_edge, cfg->blocks[i].edge_count)
                if (!gates[i].reaches_exit && gates[*target].reaches_exit)
                    gates[i].reaches_exit = changed = true;
    }
    HW_EACH_OF (gate, gates, cfg->block_count)
        gate->can_leave |= !gate->reaches_exit;
}

// The blocks come first, then the edges, and then the ways in and out.
static size_t list_arcs(const struct hw_cfg *cfg, const struct hw_wishes *wishes,
                        const struct gates *gates, struct hw_arc *arcs)
{
    struct hw_arc *edges = arcs + cfg->block_count, *next = edges + cfg->edge_count;
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        const struct hw_block_wishes *wish = &wishes->blocks[i];
        arcs[i] = (struct hw_arc){top_of(i), bottom_of(i), wish->run};
        for (uint32_t e = block->first_edge; e < block->first_edge + block->edge_count; e++)
            edges[e] = (struct hw_arc){bottom_of(i), top_of(cfg->edges[e]), wishes->edges[e]};
        if (block->is_entry || block->is_landing_pad || !gates[i].is_target || wish->enter.count)
            *next++ = (struct hw_arc){OUTSIDE, top_of(i), wish->enter};
        if (gates[i].can_leave || wish->leave.count)
            *next++ = (struct hw_arc){bottom_of(i), OUTSIDE, wish->leave};
    }
    return (size_t)(next - arcs);
}

// Brings huge counts within the solver's range. Returns what its results must be multiplied by.
static uint64_t scale_down(struct hw_arc *arcs, size_t arc_count)
{
    double largest = 0;
    HW_EACH_OF (arc, arcs, arc_count)
        largest = HW_MAX(largest, arc->wish.count);
    uint64_t unit = (uint64_t)(HW_MIN(largest, 0x1p63) / HW_MAX_WISH) + 1;
    HW_EACH_OF (arc, arcs, arc_count)
        arc->wish.count /= (double)unit;
    return unit;
}

static uint64_t scale_up(const struct hw_arc *arc, uint64_t unit)
{
    return (uint64_t)arc->flow > HW_COUNT_MAX / unit ? HW_COUNT_MAX : (uint64_t)arc->flow * unit;
}

hw_error *hw_balance(const struct hw_wishes *wishes, struct hw_func_counts *counts,
                     struct hw_arena *scratch)
{
    const struct hw_cfg *cfg = counts->cfg;
    struct gates *gates = HW_NEED(hw_arena_new(scratch, struct gates, cfg->block_count));
    struct hw_arc *arcs =
        HW_NEED(hw_arena_new(scratch, struct hw_arc, 3 * cfg->block_count + cfg->edge_count));
    find_gates(cfg, gates);
    size_t arc_count = list_arcs(cfg, wishes, gates, arcs);
    uint64_t unit = scale_down(arcs, arc_count);
    HW_TRY(hw_circulate(arcs, arc_count, top_of(cfg->block_count)));

    const struct hw_arc *arc = arcs;
    HW_EACH_OF (block, counts->blocks, cfg->block_count)
        *block = (struct hw_block_count){.executed = scale_up(arc++, unit)};
    HW_EACH_OF (edge, counts->edges, cfg->edge_count)
        *edge = (struct hw_edge_count){.count = scale_up(arc++, unit)};
    for (; arc < arcs + arc_count; arc++) {
        uint32_t block = arc->to / 2;
        if (arc->from == OUTSIDE && cfg->blocks[block].is_entry)
            counts->blocks[block].entered = scale_up(arc, unit);
        else if (arc->from == OUTSIDE && cfg->blocks[block].is_landing_pad)
            counts->blocks[block].caught = scale_up(arc, unit);
    }
    counts->entered = cfg->block_count ? counts->blocks[0].entered : 0;
    return NULL;
}

static uint64_t site_count(const struct hw_func_counts *counts, const struct hw_site *site)
{
    const struct hw_block *block = &counts->cfg->blocks[site->block];
    uint64_t executed = counts->blocks[site->block].executed;
    bool is_conditional =
        block->exit == HW_EXIT_BRANCH_TAIL_CALL && site->offset == block->last_offset;
    return executed -
           (is_conditional && block->edge_count ? counts->edges[block->first_edge].count : 0);
}

hw_error *hw_count_calls(struct hw_func_counts *counts, const struct hw_binary *binary,
                         const struct hw_call_count *indirect, size_t indirect_count,
                         struct hw_arena *arena)
{
    const struct hw_cfg *cfg = counts->cfg;
    size_t most = indirect_count, next = 0;
    HW_EACH_OF (site, cfg->sites, cfg->site_count)
        most += site->target && site_count(counts, site);
    counts->calls = HW_NEED(hw_arena_new(arena, struct hw_call_count, most));
    counts->call_count = 0;
    HW_EACH_OF (site, cfg->sites, cfg->site_count) {
        uint64_t count = site_count(counts, site);
        for (; next < indirect_count && indirect[next].offset == site->offset; next++)
            if (count && indirect[next].count)
                counts->calls[counts->call_count++] = indirect[next];
        if (!site->target || !count)
            continue;
        uint32_t callee = hw_site_callee(binary, site);
        uint64_t offset = callee == HW_NONE ? 0 : site->target - binary->funcs.at[callee].address;
        counts->calls[counts->call_count++] =
            (struct hw_call_count){site->offset, callee, (uint32_t)offset, count};
    }

    counts->weight = 0;
    HW_EACH_OF (edge, counts->edges, cfg->edge_count)
        hw_add(&counts->weight, edge->count);
    HW_EACH_OF (call, counts->calls, counts->call_count)
        hw_add(&counts->weight, call->count);
    return NULL;
}

hw_error *hw_func_counts_init(struct hw_func_counts *counts, const struct hw_cfg *cfg,
                              struct hw_arena *arena)
{
    *counts = (struct hw_func_counts){
        .func = cfg->func,
        .cfg = cfg,
        .blocks = HW_NEED(hw_arena_new(arena, struct hw_block_count, cfg->block_count)),
        .edges = HW_NEED(hw_arena_new(arena, struct hw_edge_count, cfg->edge_count)),
    };
    return NULL;
}
