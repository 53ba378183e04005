// Each block is an arc between two nodes, and the root stands for the world outside the function.
// Computed gotos all lead to the same labels. So that their arcs do not grow with the square of
// their number, the edges on which nothing was observed meet in one more node, the hub.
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
    bool is_target, can_leave, reaches_exit, uses_hub;
};

// Flow may leave an endless loop, too: by exit() or a signal, the program did.
static hw_error *find_exits(const struct hw_cfg *cfg, struct block_flags *flags,
                            struct hw_arena *scratch)
{
    struct way_in {
        uint32_t from, next; // the second counts from 1, as `first` does
    } *ways = HW_NEED(hw_arena_new(scratch, struct way_in, cfg->edge_count));
    uint32_t *first = HW_NEED(hw_arena_new(scratch, uint32_t, 2 * (size_t)cfg->block_count));
    uint32_t *stack = first + cfg->block_count, depth = 0;
    for (uint32_t i = 0, e = 0; i < cfg->block_count; i++) {
        for (; e < cfg->blocks[i].first_edge + cfg->blocks[i].edge_count; e++) {
            flags[cfg->edges[e]].is_target = true;
            ways[e] = (struct way_in){i, first[cfg->edges[e]]};
            first[cfg->edges[e]] = e + 1;
        }
        if (cfg->blocks[i].edge_count == 0 || cfg->blocks[i].exit == HW_EXIT_BRANCH_TAIL_CALL)
            flags[i].can_leave = flags[stack[depth++] = i].reaches_exit = true;
    }
    while (depth)
        for (uint32_t way = first[stack[--depth]]; way; way = ways[way - 1].next)
            if (!flags[ways[way - 1].from].reaches_exit)
                flags[stack[depth++] = ways[way - 1].from].reaches_exit = true;
    HW_EACH_OF (flag, flags, cfg->block_count)
        flag->can_leave |= !flag->reaches_exit;
    return NULL;
}

// Marks the gotos that have the targets of the first, and returns that one; NULL if there is none.
static const struct hw_block *find_gotos(const struct hw_cfg *cfg, struct block_flags *flags)
{
    const struct hw_block *first = NULL;
    HW_EACH_OF (block, cfg->blocks, cfg->block_count) {
        if (!hw_is_goto(cfg, block))
            continue;
        first = first ? first : block;
        flags[block - cfg->blocks].uses_hub =
            block->edge_count == first->edge_count &&
            memcmp(cfg->edges + block->first_edge, cfg->edges + first->first_edge,
                   first->edge_count * sizeof *cfg->edges) == 0;
    }
    return first;
}

struct network {
    const struct hw_cfg *cfg;
    const struct hw_observations *observed;
    struct block_flags *flags;
    const struct hw_block *first_goto;
    struct hw_arc *arcs, *end; // the blocks, the edges, the ways in and out, and the hub's arcs
};

static bool has_own_arc(const struct network *network, uint32_t block, uint32_t edge)
{
    return !network->flags[block].uses_hub || network->observed->edges[edge].count;
}

static void list_arcs(struct network *network)
{
    const struct hw_cfg *cfg = network->cfg;
    const struct hw_observations *observed = network->observed;
    struct hw_arc *next = network->arcs;
    for (uint32_t i = 0; i < cfg->block_count; i++)
        *next++ = (struct hw_arc){top_of(i), bottom_of(i), observed->blocks[i].run};
    for (uint32_t i = 0, e = 0; i < cfg->block_count; i++)
        for (; e < cfg->blocks[i].first_edge + cfg->blocks[i].edge_count; e++)
            if (has_own_arc(network, i, e))
                *next++ = (struct hw_arc){bottom_of(i), top_of(cfg->edges[e]), observed->edges[e]};
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        const struct hw_block_observations *own = &observed->blocks[i];
        if (block->is_entry || block->is_landing_pad || !network->flags[i].is_target ||
            own->enter.count)
            *next++ = (struct hw_arc){OUTSIDE, top_of(i), own->enter};
        if (network->flags[i].can_leave || own->leave.count)
            *next++ = (struct hw_arc){bottom_of(i), OUTSIDE, own->leave};
    }
    uint32_t hub = top_of(cfg->block_count);
    for (uint32_t i = 0; i < cfg->block_count; i++)
        if (network->flags[i].uses_hub)
            *next++ = (struct hw_arc){
                bottom_of(i), hub, {0, observed->edges[cfg->blocks[i].first_edge].weight}};
    for (uint32_t nth = 0; network->first_goto && nth < network->first_goto->edge_count; nth++)
        *next++ = (struct hw_arc){hub, top_of(cfg->edges[network->first_goto->first_edge + nth])};
    network->end = next;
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

// Pairs what flows into the hub with what flows out of it, in order.
static void deal_out_hub(const struct network *network, struct hw_arc *in, uint64_t unit,
                         struct hw_func_counts *counts)
{
    struct hw_arc *labels = network->end - network->first_goto->edge_count;
    for (struct hw_arc *out = labels; in < labels && out < network->end;) {
        struct hw_arc both = {.flow = HW_MIN(in->flow, out->flow)};
        uint32_t edge =
            network->cfg->blocks[in->from / 2 - 1].first_edge + (uint32_t)(out - labels);
        hw_add(&counts->edges[edge].count, scale_up(&both, unit));
        out->flow -= both.flow;
        if ((in->flow -= both.flow) == 0)
            in++;
        else
            out++;
    }
}

static void read_flow(const struct network *network, uint64_t unit, struct hw_func_counts *counts)
{
    const struct hw_cfg *cfg = network->cfg;
    struct hw_arc *arc = network->arcs;
    HW_EACH_OF (block, counts->blocks, cfg->block_count)
        *block = (struct hw_block_count){.executed = scale_up(arc++, unit)};
    for (uint32_t i = 0, e = 0; i < cfg->block_count; i++)
        for (; e < cfg->blocks[i].first_edge + cfg->blocks[i].edge_count; e++)
            counts->edges[e] =
                (struct hw_edge_count){has_own_arc(network, i, e) ? scale_up(arc++, unit) : 0};
    for (; arc < network->end && (arc->from == OUTSIDE || arc->to == OUTSIDE); arc++) {
        uint32_t block = arc->to / 2;
        if (arc->from == OUTSIDE &&
            (cfg->blocks[block].is_entry || cfg->blocks[block].is_address_taken))
            counts->blocks[block].entered = scale_up(arc, unit);
        else if (arc->from == OUTSIDE && cfg->blocks[block].is_landing_pad)
            counts->blocks[block].caught = scale_up(arc, unit);
    }
    if (network->first_goto)
        deal_out_hub(network, arc, unit, counts);
    counts->entered = cfg->block_count ? counts->blocks[0].entered : 0;
}

hw_error *hw_balance(const struct hw_observations *observed, struct hw_func_counts *counts,
                     struct hw_arena *scratch)
{
    const struct hw_cfg *cfg = counts->cfg;
    struct network network = {cfg, observed,
                              HW_NEED(hw_arena_new(scratch, struct block_flags, cfg->block_count))};
    HW_TRY(find_exits(cfg, network.flags, scratch));
    network.first_goto = find_gotos(cfg, network.flags);
    size_t most_arcs = (network.first_goto ? 5 : 3) * (size_t)cfg->block_count + cfg->edge_count;
    network.arcs = HW_NEED(hw_arena_new(scratch, struct hw_arc, most_arcs));
    list_arcs(&network);
    size_t arc_count = (size_t)(network.end - network.arcs);
    uint64_t unit = scale_down(network.arcs, arc_count);
    HW_TRY(hw_circulate(network.arcs, arc_count,
                        top_of(cfg->block_count) + (network.first_goto != NULL)));
    read_flow(&network, unit, counts);
    return NULL;
}
