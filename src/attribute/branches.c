// The branch part of traces. It stands whether or not the fall-through that follows it does.
#include "attribute/attribution.h"

// The flow of the instruction at a place; HW_FLOW_NEXT if there is none.
static enum hw_flow flow_at(const struct hw_attribution *work, struct hw_place place)
{
    struct hw_insn insn;
    bool decodes = hw_cfg_decode(work->binary, &work->binary->funcs.at[place.func],
                                 (uint32_t)place.offset, &insn);
    return decodes ? insn.flow : HW_FLOW_NEXT;
}

static bool is_return(const struct hw_attribution *work, uint64_t branch, struct hw_place source)
{
    if (branch == HW_RETURN_FROM_OUTSIDE || hw_sorted_has(&work->traces->returns, branch))
        return true;
    if (source.func == HW_NONE)
        return false;
    const struct hw_cfg *cfg = work->cfgs->by_func[source.func];
    if (!hw_cfg_known_to_bolt(cfg))
        return flow_at(work, source) == HW_FLOW_RETURN;
    uint32_t block = hw_block_at(cfg, source.offset);
    return block != HW_NONE && cfg->blocks[block].exit == HW_EXIT_RETURN &&
           cfg->blocks[block].last_offset == source.offset;
}

// The newest branch of a stack has no known fall-through. This guesses its length: the mean of the
// well-formed ones after the same branch, or else the least that there can be.
static uint64_t imputed_length(const struct hw_attribution *work, const struct hw_trace *first,
                               const struct hw_trace *end, struct hw_place from)
{
    if (from.func == HW_NONE)
        return 0;
    unsigned __int128 bytes = 0, count = 0;
    for (const struct hw_trace *trace = first; trace < end; trace++) {
        if (trace->to >= trace->from && hw_locate(work, trace->to).func == from.func) {
            bytes += (unsigned __int128)(trace->to - trace->from) * trace->count;
            count += trace->count;
        }
    }
    if (count)
        return (uint64_t)(bytes / count);
    enum hw_flow flow = flow_at(work, from);
    return flow <= HW_FLOW_NOP || flow == HW_FLOW_BRANCH || flow == HW_FLOW_TRAP;
}

// `hotweld optimize` turns instructions into jumps to their copies. In the input that is no branch.
static bool enters_own_copy(const struct hw_attribution *work, struct hw_place source,
                            struct hw_place target, const struct hw_branch_record *translated)
{
    return source.func != target.func && translated->from.func == translated->to.func &&
           translated->from.offset == translated->to.offset &&
           flow_at(work, source) == HW_FLOW_JUMP && hw_section_named(work->binary, HW_HOT_SECTION);
}

// The traces from `first` to `end` share their branch.
static hw_error *attribute_branch(struct hw_attribution *work, const struct hw_trace *first,
                                  const struct hw_trace *end)
{
    struct hw_place source = hw_locate(work, first->branch), target = hw_locate(work, first->from);
    bool returns = is_return(work, first->branch, source);
    struct hw_branch_record record = {0};
    for (const struct hw_trace *next = first; next < end; next++) {
        struct hw_trace trace = *next;
        hw_add(&record.count, trace.count);
        hw_add(&record.mispredicts, trace.mispredicts);
        if (trace.to == HW_ABSENT && work->options->impute_fall_through &&
            hw_is_address(trace.from))
            trace.to = trace.from + imputed_length(work, first, end, target);
        if (trace.to != HW_ABSENT && trace.count)
            HW_TRY(hw_attribute_range(work, &trace, target, returns));
    }
    bool has_no_branch = first->branch == HW_ABSENT || first->branch == HW_FROM_OUTSIDE;
    if (returns || has_no_branch || (source.func == HW_NONE && target.func == HW_NONE))
        return NULL;
    if (source.func != HW_NONE)
        hw_add(&work->tally_of[source.func]->weight, record.count);
    record.from = hw_translate(work, source, hw_bat_source);
    record.to = hw_translate(work, target, hw_bat_target);
    if (enters_own_copy(work, source, target, &record))
        return NULL;
    return hw_namer_add_branch(&work->namer, record);
}

hw_error *hw_attribute_traces(struct hw_attribution *work)
{
    const struct hw_traces *traces = work->traces;
    for (size_t first = 0, end; first < traces->traces.count; first = end) {
        end = hw_traces_branch_end(traces, first);
        HW_TRY(attribute_branch(work, traces->traces.at + first, traces->traces.at + end));
    }
    return hw_record_fall_throughs(work);
}
