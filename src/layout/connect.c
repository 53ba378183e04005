// A search from the entry that goes through an unseen block only when it has run out of seen ones.
#include "layout/connect.h"

struct search {
    struct hw_connected *counts;
    uint32_t *edge_to, *block_before; // by block: how it was first reached; HW_NONE until then
    uint32_t *seen, *unseen;          // a stack and a queue of blocks to go on from
    uint32_t seen_count, unseen_start, unseen_end;
};

static void take_way_to(const struct search *search, uint32_t block)
{
    for (;; block = search->block_before[block]) {
        uint64_t *edge = &search->counts->edges[search->edge_to[block]];
        uint64_t *before = &search->counts->blocks[search->block_before[block]];
        *edge = HW_MAX(*edge, 1);
        if (*before)
            return;
        *before = 1;
    }
}

static void go_on_from(const struct hw_cfg *cfg, struct search *search, uint32_t id)
{
    const struct hw_block *block = &cfg->blocks[id];
    for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count; edge++) {
        uint32_t to = cfg->edges[edge];
        if (to == 0 || search->edge_to[to] != HW_NONE)
            continue;
        search->edge_to[to] = edge;
        search->block_before[to] = id;
        if (!search->counts->blocks[to]) {
            search->unseen[search->unseen_end++] = to;
            continue;
        }
        if (!search->counts->blocks[id])
            take_way_to(search, to);
        search->seen[search->seen_count++] = to;
    }
}

hw_error *hw_connect(const struct hw_func_counts *counts, struct hw_arena *arena,
                     struct hw_connected *connected)
{
    const struct hw_cfg *cfg = counts->cfg;
    size_t count = cfg->block_count;
    connected->blocks = HW_NEED(hw_arena_new(arena, uint64_t, count));
    connected->edges = HW_NEED(hw_arena_new(arena, uint64_t, cfg->edge_count));
    for (uint32_t id = 0; id < count; id++)
        connected->blocks[id] = HW_MAX(counts->blocks[id].executed, id == 0);
    for (uint32_t edge = 0; edge < cfg->edge_count; edge++)
        connected->edges[edge] = counts->edges[edge].count;

    uint32_t *room = HW_NEED(hw_arena_new(arena, uint32_t, 4 * count));
    struct search search = {connected, room, room + count, room + 2 * count, room + 3 * count};
    memset(search.edge_to, 0xff, count * sizeof *search.edge_to);
    go_on_from(cfg, &search, 0);
    while (search.seen_count || search.unseen_start < search.unseen_end)
        go_on_from(cfg, &search,
                   search.seen_count ? search.seen[--search.seen_count]
                                     : search.unseen[search.unseen_start++]);
    return NULL;
}
