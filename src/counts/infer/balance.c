// Each block is an arc between two nodes, and the root stands for the world outside the function.
#include "counts/infer/balance.h"

enum { OUTSIDE };

static uint32_t top_of(uint32_t block)
{
    return 2 * block + 1;
}

static uint32_t bottom_of(uint32_t block)
{
    return 2 * block + 2;
}

hw_error *hw_observations_init(struct hw_observations *observed, const struct hw_cfg *cfg,
                               struct hw_arena *arena)
{
    observed->blocks = HW_NEED(hw_arena_new(arena, struct hw_block_observations, cfg->block_count));
    observed->edges = HW_NEED(hw_arena_new(arena, struct hw_observation, cfg->edge_count));
    return NULL;
}

struct block_flags {
    bool is_target, can_leave, reaches_exit;
};

// Flow may leave an endless loop, too: by exit() or a signal, the program did.
static void find_exits(const struct hw_cfg *cfg, struct block_flags *flags)
{
    HW_EACH_OF (target, cfg->edges, cfg->edge_count)
        flags[*target].is_target = true;
    for (uint32_t i = 0; i < cfg->block_count; i++)
        flags[i].can_leave = flags[i].reaches_exit =
            cfg->blocks[i].edge_count == 0 || cfg->blocks[i].exit == HW_EXIT_BRANCH_TAIL_CALL;

    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = cfg->block_count; i-- > 0;)
            HW_EACH_OF (target, cfg->edges + cfg->blocks[i].first_edge, cfg->blocks[i].edge_count)
                if (!flags[i].reaches_exit && flags[*target].reaches_exit)
                    flags[i].reaches_exit = changed = true;
    }
    HW_EACH_OF (flag, flags, cfg->block_count)
        flag->can_leave |= !flag->reaches_exit;
}

// The blocks come first, then the edges, and then the ways in and out.
static size_t list_arcs(const struct hw_cfg *cfg, const struct hw_observations *observed,
                        const struct block_flags *flags, struct hw_arc *arcs)
{
    struct hw_arc *edges = arcs + cfg->block_count, *next = edges + cfg->edge_count;
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        const struct hw_block_observations *own = &observed->blocks[i];
        arcs[i] = (struct hw_arc){top_of(i), bottom_of(i), own->run};
        for (uint32_t e = block->first_edge; e < block->first_edge + block->edge_count; e++)
            edges[e] = (struct hw_arc){bottom_of(i), top_of(cfg->edges[e]), observed->edges[e]};
        if (block->is_entry || block->is_landing_pad || !flags[i].is_target || own->enter.count)
            *next++ = (struct hw_arc){OUTSIDE, top_of(i), own->enter};
        if (flags[i].can_leave || own->leave.count)
            *next++ = (struct hw_arc){bottom_of(i), OUTSIDE, own->leave};
    }
    return (size_t)(next - arcs);
}

// Brings huge counts within the solver's range. Returns what its results must be multiplied by.
static uint64_t scale_down(struct hw_arc *arcs, size_t arc_count)
{
    double largest = 0;
    HW_EACH_OF (arc, arcs, arc_count)
        largest = HW_MAX(largest, arc->observed.count);
    uint64_t unit = (uint64_t)(HW_MIN(largest, 0x1p63) / HW_MAX_OBSERVED) + 1;
    HW_EACH_OF (arc, arcs, arc_count)
        arc->observed.count /= (double)unit;
    return unit;
}

static uint64_t scale_up(const struct hw_arc *arc, uint64_t unit)
{
    return (uint64_t)arc->flow > HW_COUNT_MAX / unit ? HW_COUNT_MAX : (uint64_t)arc->flow * unit;
}

hw_error *hw_balance(const struct hw_observations *observed, struct hw_func_counts *counts,
                     struct hw_arena *scratch)
{
    const struct hw_cfg *cfg = counts->cfg;
    struct block_flags *flags =
        HW_NEED(hw_arena_new(scratch, struct block_flags, cfg->block_count));
    struct hw_arc *arcs =
        HW_NEED(hw_arena_new(scratch, struct hw_arc, 3 * cfg->block_count + cfg->edge_count));
    find_exits(cfg, flags);
    size_t arc_count = list_arcs(cfg, observed, flags, arcs);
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
