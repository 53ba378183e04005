#include "remap/counts/alignment.h"

// The n-th site of the old block that has no direct counterpart is the n-th indirect one of the
// new.
static hw_error *estimate_calls(const struct hw_alignment *alignment,
                                const struct hw_path_step *step, double runs,
                                hw_estimate_vec *estimates)
{
    const struct hw_graph_block *old = &alignment->old->blocks[step->old];
    const struct hw_graph_block *new = &alignment->new->blocks[step->new];
    uint32_t next = 0;
    HW_EACH_OF (site, new->calls, new->call_count) {
        if (site->callee != HW_NONE)
            continue;
        while (next < old->call_count && hw_is_only_target(old, next) && old->call_count > 1 &&
               hw_new_func_of(alignment->remapping, old->calls[next].callee) != HW_NONE &&
               hw_block_calls(new, hw_new_func_of(alignment->remapping, old->calls[next].callee)))
            next++;
        for (uint32_t first = next;
             next < old->call_count && old->calls[next].offset == old->calls[first].offset;
             next++) {
            const struct hw_graph_call *call = &old->calls[next];
            HW_TRY(hw_vec_push(estimates, {new->func, HW_ESTIMATE_CALL, new->id, site->offset,
                                           hw_new_func_of(alignment->remapping, call->callee),
                                           .mispredict_rate = call->mispredict_rate,
                                           .amount = runs * call->prob}));
        }
    }
    return NULL;
}

static hw_error *estimate_step(const struct hw_alignment *alignment,
                               const struct hw_path_step *step, double scale,
                               hw_estimate_vec *estimates)
{
    const struct hw_graph_block *block = &alignment->new->blocks[step->new];
    struct hw_estimate estimate = {
        .func = block->func, .block = block->id, .amount = step->amount * scale};
    switch (step->kind) {
    case HW_STEP_DROP:
        return NULL;
    case HW_STEP_ENTER:
        estimate.kind = HW_ESTIMATE_ENTER;
        break;
    case HW_STEP_MATCH:
        HW_TRY(estimate_calls(alignment, step, estimate.amount, estimates));
        estimate.kind = HW_ESTIMATE_RUN;
        break;
    case HW_STEP_PASS:
        estimate.kind = HW_ESTIMATE_RUN;
        break;
    case HW_STEP_LEAVE:
        estimate.kind = HW_ESTIMATE_LEAVE;
        break;
    case HW_STEP_EDGE:
        estimate.kind = HW_ESTIMATE_EDGE;
        estimate.item = step->edge;
        estimate.mispredict_rate = step->mispredict_rate;
        if (block->edges[step->edge].crossing == HW_OUT_OF_CALLEE) {
            estimate.kind = HW_ESTIMATE_LEAVE;
        } else if (block->edges[step->edge].crossing == HW_INTO_CALLEE) {
            estimate.kind = HW_ESTIMATE_ENTER;
            estimate.func = alignment->new->blocks[block->edges[step->edge].target].func;
            estimate.block = 0;
        }
        break;
    }
    return hw_vec_push(estimates, estimate);
}

hw_error *hw_estimate_steps(const struct hw_alignment *alignment, double scale,
                            hw_estimate_vec *estimates)
{
    HW_EACH (step, &alignment->steps)
        HW_TRY(estimate_step(alignment, step, scale, estimates));
    return NULL;
}

hw_error *hw_count_block_matches(const struct hw_alignment *alignment, struct hw_old_func *func,
                                 uint32_t name)
{
    bool *is_counted = HW_NEED(hw_arena_new(alignment->scratch, bool, alignment->old->block_count));
    HW_EACH (step, &alignment->steps) {
        const struct hw_graph_block *block = &alignment->old->blocks[step->old];
        bool is_rest =
            block->is_spliced && step->old && block[-1].func != name; // of a block that was cut
        if (block->func != name || is_rest ||
            (step->kind != HW_STEP_MATCH && step->kind != HW_STEP_DROP))
            continue;
        enum hw_block_match match = step->kind == HW_STEP_MATCH
                                        ? hw_match_reason(&alignment->scorer, step->old, step->new)
                                    : block->is_spliced ? HW_BLOCK_BY_POSITION
                                                        : HW_BLOCK_BY_NONE;
        func->block_weights[match] += step->amount;
        func->block_counts[match] += !is_counted[step->old];
        is_counted[step->old] = true;
    }
    return NULL;
}
