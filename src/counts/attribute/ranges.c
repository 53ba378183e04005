// The fall-through part of traces: each block boundary that a range runs over is an edge taken.
#include "counts/attribute/state.h"

#include "base/sort.h"
#include "dwarf/eh_frame.h"

enum { PREFETCH_AHEAD = 8 };

// The ranges that start in one function.
struct walk {
    const struct hw_attribution *work;
    struct hw_attribution_worker *worker;
    struct hw_tally *tally;
    const struct hw_func *func;
    const struct hw_cfg *cfg;
    bool is_copy;    // made by `hotweld optimize`
    hw_u64_vec pads; // of a copy: the addresses of its landing pads, sorted
};

static void walk_free(struct walk *walk)
{
    hw_vec_free(&walk->pads);
}

// Offsets in the function. `to` may lie anywhere.
struct range {
    size_t trace;
    uint64_t from, to, count;
};

// The newest branch of a stack has no known fall-through. This guesses its length: the mean of the
// well-formed ones after the same branch, which precede it, or else the least that there can be.
static uint64_t imputed_length(const struct hw_attribution *work, size_t index)
{
    const struct hw_trace *traces = work->traces->traces.at, *last = &traces[index];
    struct hw_location from = hw_locate(work, work->targets.at[index], last->target);
    if (from.func == HW_NONE)
        return 0;
    unsigned __int128 bytes = 0, count = 0;
    while (index-- > 0 && traces[index].source == last->source &&
           traces[index].target == last->target) {
        if (traces[index].end >= last->target &&
            hw_func_at(work->binary, traces[index].end) == from.func) {
            bytes += (unsigned __int128)(traces[index].end - last->target) * traces[index].count;
            count += traces[index].count;
        }
    }
    if (count)
        return (uint64_t)(bytes / count);
    enum hw_flow flow = hw_flow_at(work->binary, from);
    return flow <= HW_FLOW_NOP || flow == HW_FLOW_BRANCH || flow == HW_FLOW_TRAP;
}

uint64_t hw_range_end(const struct hw_attribution *work, size_t index)
{
    const struct hw_trace *trace = &work->traces->traces.at[index];
    bool imputes = trace->end == HW_ABSENT && work->options->impute_fall_through &&
                   hw_is_address(trace->target);
    return imputes ? trace->target + imputed_length(work, index) : trace->end;
}

// Some tracers cannot see a jump to the next instruction.
static bool falls_into_next(const struct hw_cfg *cfg, uint32_t block)
{
    return hw_edge_between(cfg, block, block + 1) != HW_NONE;
}

// Counts the edge into the block `first`, if the range starts there by the return from a call that
// ends the block before. Where calls or throws arrive too, only a known return can be told apart.
static void continue_call(const struct walk *walk, const struct range *range, uint32_t first)
{
    const struct hw_block *block = &walk->cfg->blocks[first];
    uint64_t source = walk->work->traces->traces.at[range->trace].source;
    if (source == HW_ABSENT || first == 0 || range->from != block->offset ||
        !block[-1].ends_in_call || !falls_into_next(walk->cfg, first - 1))
        return;
    bool is_recursive = source - walk->func->address < walk->func->size;
    bool is_ambiguous =
        is_recursive || block->is_entry || block->is_landing_pad || block->is_address_taken;
    struct hw_fall_throughs *out = &walk->worker->fall_throughs.at[first - 1];
    if (!is_ambiguous || hw_trace_returns(walk->work, range->trace))
        hw_add(is_recursive ? &out->recursive_returns : &out->count, range->count);
}

// Returns whether the range is a path through the CFG. If it is not, nothing is counted.
static bool walk_cfg(const struct walk *walk, const struct range *range)
{
    const struct hw_cfg *cfg = walk->cfg;
    uint32_t first = hw_block_at(cfg, range->from), last = first;
    if (first == HW_NONE)
        return walk->func->is_plt;
    bool passes_table = false;
    for (; last + 1 < cfg->block_count && cfg->blocks[last + 1].offset <= range->to; last++) {
        if (!falls_into_next(cfg, last))
            return false;
        passes_table |= cfg->blocks[last].exit == HW_EXIT_TABLE;
    }
    if (range->to - cfg->blocks[last].offset >= cfg->blocks[last].size)
        return false;
    continue_call(walk, range, first);
    HW_EACH_OF (out, walk->worker->fall_throughs.at + first, last - first)
        hw_add(passes_table ? &out->past_table : &out->count, range->count);
    return true;
}

static hw_error *add_edge(const struct walk *walk, uint32_t from, uint32_t to,
                          enum hw_branch_kind kind, uint64_t count)
{
    return count ? hw_vec_push(&walk->worker->own, {from, to, walk->tally->origin, kind, count})
                 : NULL;
}

static hw_error *study_copy(struct walk *walk)
{
    const struct hw_binary *binary = walk->work->binary;
    const struct hw_section *section = hw_section_at(binary, walk->func->address);
    walk->is_copy = section && section == hw_section_of_copies(binary->elf);
    if (!walk->is_copy || walk->func->fde == HW_NONE || !binary->fdes.at[walk->func->fde].lsda)
        return NULL;
    HW_SCOPED(hw_lsda_free) struct hw_lsda lsda = {0};
    HW_TRY(hw_lsda_read(binary->elf, &binary->fdes.at[walk->func->fde], &lsda));
    HW_EACH (site, &lsda.sites)
        HW_TRY(hw_vec_push(&walk->pads, site->landing_pad));
    return hw_sort_distinct(&walk->pads);
}

// Another object calls a copy only at its start. Elsewhere it throws, or else it returns.
static bool returns_to_copy(const struct walk *walk, const struct range *range)
{
    const struct hw_trace *trace = &walk->work->traces->traces.at[range->trace];
    return walk->is_copy && range->from > 0 &&
           (trace->source == HW_OUTSIDE || hw_is_address(trace->source)) &&
           walk->work->sources.at[range->trace] == HW_NONE &&
           !hw_sorted_has(&walk->pads, trace->target);
}

// Moved code has no CFG. Its edges run between the input blocks that the BAT lists side by side.
static hw_error *walk_fragment(const struct walk *walk, const struct range *range)
{
    const struct hw_bat_fragment *fragment = walk->tally->fragment;
    // A return counts from inside the call, for the edge to its continuation.
    uint64_t from =
        range->from - (hw_trace_returns(walk->work, range->trace) || returns_to_copy(walk, range));
    if (from >= range->to)
        return NULL;
    const struct hw_bat_entry *entries = fragment->entries;
    size_t next = hw_rank(entries, fragment->entry_count, output_offset, from), previous = next - 1;
    while (previous != SIZE_MAX && entries[previous].block == HW_NONE)
        previous--;
    for (; previous != SIZE_MAX && next < fragment->entry_count &&
           entries[next].output_offset <= range->to;
         next++) {
        if (entries[next].block == HW_NONE)
            continue;
        HW_TRY(add_edge(walk, entries[previous].input_offset, entries[next].input_offset,
                        HW_BRANCH_TAKEN, range->count));
        previous = next;
    }
    return NULL;
}

static hw_error *attribute_range(const struct walk *walk, size_t index)
{
    struct hw_tally *tally = walk->tally;
    struct hw_attribute_stats *stats = &walk->worker->stats;
    const struct hw_trace *trace = &walk->work->traces->traces.at[index];
    uint64_t end = hw_range_end(walk->work, index);
    if (end == HW_ABSENT || trace->count == 0)
        return NULL;
    struct range range = {index, trace->target - tally->address, end - tally->address,
                          trace->count};
    hw_add(&stats->ranges, range.count);
    if (range.from >= tally->max_size || range.to >= tally->max_size || range.from > range.to) {
        bool is_in_range =
            range.from < tally->max_size && hw_func_at(walk->work->binary, end) != HW_NONE;
        hw_add(is_in_range ? &stats->mismatching : &stats->out_of_range, range.count);
        return NULL;
    }
    tally->executed_bytes += (double)range.count * (double)(range.to - range.from);
    if (tally->fragment)
        return walk_fragment(walk, &range);
    if (!walk_cfg(walk, &range))
        hw_add(&stats->mismatching, range.count);
    return NULL;
}

hw_error *hw_attribute_ranges(const struct hw_attribution *work,
                              struct hw_attribution_worker *worker, struct hw_tally *tally)
{
    HW_SCOPED(walk_free)
    struct walk walk = {work, worker, tally, &work->binary->funcs.at[tally->func],
                        work->cfgs->by_func[tally->func]};
    if (tally->fragment)
        HW_TRY(study_copy(&walk));
    else
        hw_cfg_prefetch(walk.cfg);
    __auto_type counts = &worker->fall_throughs;
    counts->count = 0;
    HW_TRY(hw_vec_resize(counts, tally->fragment ? 0 : walk.cfg->block_count));
    for (size_t i = tally->first_arrival; i < tally->first_arrival + tally->arrival_count; i++) {
        size_t ahead = HW_MIN(i + PREFETCH_AHEAD, work->arrivals.count - 1);
        __builtin_prefetch(&work->traces->traces.at[work->arrivals.at[ahead]].end);
        HW_TRY(attribute_range(&walk, work->arrivals.at[i]));
    }
    for (uint32_t block = 0; block + 1 < counts->count; block++) {
        uint32_t from = walk.cfg->blocks[block].last_offset,
                 to = walk.cfg->blocks[block + 1].offset;
        HW_TRY(add_edge(&walk, from, to, HW_BRANCH_FALL_THROUGH, counts->at[block].count));
        HW_TRY(add_edge(&walk, from, to, HW_BRANCH_RECURSIVE_RETURN,
                        counts->at[block].recursive_returns));
        HW_TRY(add_edge(&walk, from, to, HW_BRANCH_PAST_TABLE, counts->at[block].past_table));
    }
    return NULL;
}
