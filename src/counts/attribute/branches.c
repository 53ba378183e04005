// The branch part of traces. It stands whether or not the fall-through that follows it does.
#include "counts/attribute/state.h"

enum hw_flow hw_flow_at(const struct hw_binary *binary, struct hw_location location)
{
    struct hw_insn insn;
    bool decodes =
        hw_cfg_decode(binary, &binary->funcs.at[location.func], (uint32_t)location.offset, &insn);
    return decodes ? insn.flow : HW_FLOW_NEXT;
}

bool hw_trace_returns(const struct hw_attribution *work, size_t index)
{
    uint64_t branch = work->traces->traces.at[index].source;
    if (branch == HW_RETURN_FROM_OUTSIDE || hw_sorted_has(&work->traces->returns, branch))
        return true;
    struct hw_location source = hw_locate(work, work->sources.at[index], branch);
    if (source.func == HW_NONE)
        return false;
    const struct hw_cfg *cfg = work->cfgs->by_func[source.func];
    if (!cfg || !cfg->block_count)
        return hw_flow_at(work->binary, source) == HW_FLOW_RETURN;
    uint32_t block = hw_block_at(cfg, source.offset);
    return block != HW_NONE && cfg->blocks[block].exit == HW_EXIT_RETURN &&
           cfg->blocks[block].last_offset == source.offset;
}

// `hotweld optimize` turns instructions into jumps to their copies. In the input that is no branch.
static bool enters_own_copy(const struct hw_attribution *work, struct hw_location source,
                            struct hw_location target, struct hw_location from,
                            struct hw_location to)
{
    return source.func != target.func && from.func == to.func && from.offset == to.offset &&
           hw_flow_at(work->binary, source) == HW_FLOW_JUMP &&
           hw_section_of_copies(work->binary->elf);
}

static hw_error *attribute_branch(const struct hw_attribution *work,
                                  struct hw_attribution_worker *worker, size_t index)
{
    const struct hw_trace *trace = &work->traces->traces.at[index];
    struct hw_location source = hw_locate(work, work->sources.at[index], trace->source);
    struct hw_location target = hw_locate(work, work->targets.at[index], trace->target);
    bool has_no_branch = trace->source == HW_ABSENT || trace->source == HW_FROM_OUTSIDE;
    if (has_no_branch || (source.func == HW_NONE && target.func == HW_NONE) ||
        hw_trace_returns(work, index))
        return NULL;
    struct hw_location from = hw_translate(work, source, hw_bat_source),
                       to = hw_translate(work, target, hw_bat_target);
    if (enters_own_copy(work, source, target, from, to))
        return NULL;
    struct hw_branch_count branch = {(uint32_t)from.offset, (uint32_t)to.offset, to.func};
    HW_EACH_OF (same, trace, hw_traces_branch_end(work->traces, index) - index) {
        hw_add(&branch.count, same->count);
        hw_add(&branch.mispredicts, same->mispredicts);
    }
    return hw_vec_push(from.func == HW_NONE ? &worker->foreign : &worker->own, branch);
}

hw_error *hw_attribute_branches(const struct hw_attribution *work,
                                struct hw_attribution_worker *worker, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const struct hw_trace *trace = &work->traces->traces.at[i];
        if (i == 0 || trace[-1].source != trace->source || trace[-1].target != trace->target)
            HW_TRY(attribute_branch(work, worker, i));
        if (work->targets.at[i] == HW_NONE && hw_range_end(work, i) != HW_ABSENT) {
            hw_add(&worker->stats.ranges, trace->count);
            hw_add(&worker->stats.out_of_range, trace->count);
        }
    }
    return NULL;
}
