// The fall-through part of traces: each block boundary that a range runs over is an edge taken.
#include "attribute/attribution.h"

static bool falls_into_next(const struct hw_cfg *cfg, uint32_t block)
{
    return hw_edge_between(cfg, block, block + 1) != HW_NONE;
}

// Whether a trace that starts at the block `first` is the return from a call that ends the block
// before. At an entry point or landing pad, only a known return can be told from a call or a throw.
static bool continues_call(const struct hw_func *func, const struct hw_cfg *cfg,
                           const struct hw_trace *trace, uint32_t first, bool is_return)
{
    const struct hw_block *block = &cfg->blocks[first];
    bool comes_from_outside =
        trace->branch != HW_ABSENT && trace->branch - func->address >= func->size;
    return comes_from_outside && first > 0 && trace->from == func->address + block->offset &&
           (is_return || (!block->is_entry && !block->is_landing_pad)) && block[-1].ends_in_call &&
           falls_into_next(cfg, first - 1);
}

static hw_error *walk_cfg(struct hw_attribution *work, const struct hw_trace *trace, uint32_t id,
                          bool is_return, bool *fits)
{
    const struct hw_func *func = &work->binary->funcs.at[id];
    const struct hw_cfg *cfg = work->cfgs->by_func[id];
    *fits = func->refusal == HW_REFUSAL_PLT;
    if (!hw_cfg_known_to_bolt(cfg) && !work->options->beyond_bolt)
        return NULL;
    uint32_t first = hw_block_at(cfg, trace->from - func->address), last = first;
    if (first == HW_NONE)
        return NULL;
    // The whole path is checked first, so that a malformed range leaves no partial counts.
    uint64_t end = trace->to - func->address;
    for (; last + 1 < cfg->block_count && cfg->blocks[last + 1].offset <= end; last++)
        if (!falls_into_next(cfg, last))
            return NULL;
    *fits = end - cfg->blocks[last].offset < cfg->blocks[last].size;
    first -= continues_call(func, cfg, trace, first, is_return);
    if (!*fits || first == last)
        return NULL;

    struct hw_tally *tally = work->tally_of[id];
    if (!tally->fall_throughs)
        tally->fall_throughs = HW_NEED(hw_arena_new(&work->arena, uint64_t, cfg->block_count));
    for (uint32_t block = first; block < last; block++)
        hw_add(&tally->fall_throughs[block], trace->count);
    return NULL;
}

// Moved code has no CFG. Its edges run between the input blocks that the BAT lists side by side.
static hw_error *walk_fragment(struct hw_attribution *work, const struct hw_trace *trace,
                               uint32_t id, bool is_return)
{
    const struct hw_bat_fragment *fragment = hw_fragment_of(work, id);
    struct hw_tally *tally = work->tally_of[id];
    uint64_t from = trace->from - is_return; // inside the call, for the edge to its continuation
    if (from < fragment->address || from >= trace->to)
        return NULL;
    const struct hw_bat_entry *entries = fragment->entries;
    size_t next = hw_rank(entries, fragment->entry_count, output_offset, from - fragment->address);
    size_t previous = next - 1;
    while (previous != SIZE_MAX && entries[previous].block == HW_NONE)
        previous--;
    for (; previous != SIZE_MAX && next < fragment->entry_count &&
           entries[next].output_offset <= trace->to - fragment->address;
         next++) {
        if (entries[next].block == HW_NONE)
            continue;
        struct hw_branch_record edge = {{tally->origin, entries[previous].input_offset},
                                        {tally->origin, entries[next].input_offset},
                                        trace->count};
        HW_TRY(hw_namer_add_branch(&work->namer, edge));
        hw_add(&tally->weight, trace->count);
        previous = next;
    }
    return NULL;
}

hw_error *hw_attribute_range(struct hw_attribution *work, const struct hw_trace *trace,
                             struct hw_place from, bool is_return)
{
    struct hw_attribute_stats *stats = work->stats;
    uint32_t end_owner = hw_cfgs_owner(work->cfgs, trace->to);
    hw_add(&stats->ranges, trace->count);
    if (from.func == HW_NONE || end_owner == HW_NONE) {
        hw_add(&stats->out_of_range, trace->count);
        return NULL;
    }
    bool fits = end_owner == from.func && trace->from <= trace->to;
    if (fits) {
        work->tally_of[from.func]->executed_bytes +=
            (double)trace->count * (double)(trace->to - trace->from);
        HW_TRY(hw_fragment_of(work, from.func)
                   ? walk_fragment(work, trace, from.func, is_return)
                   : walk_cfg(work, trace, from.func, is_return, &fits));
    }
    if (!fits)
        hw_add(&stats->mismatching, trace->count);
    return NULL;
}

hw_error *hw_record_fall_throughs(struct hw_attribution *work)
{
    HW_EACH (func, &work->touched) {
        struct hw_tally *tally = work->tally_of[*func];
        const struct hw_cfg *cfg = work->cfgs->by_func[*func];
        for (uint32_t block = 0; tally->fall_throughs && block < cfg->block_count; block++) {
            uint64_t count = tally->fall_throughs[block];
            if (count == 0)
                continue;
            struct hw_branch_record edge = {{*func, cfg->blocks[block].last_offset},
                                            {*func, cfg->blocks[block + 1].offset},
                                            count};
            HW_TRY(hw_namer_add_branch(&work->namer, edge));
            hw_add(&tally->weight, count);
        }
    }
    return NULL;
}
