// Turns estimates into the nearest counts that conserve flow.
#include "remap/state.h"

#include "counts/infer/balance.h"
#include "counts/infer/calls.h"

// The price of changing a count: out of a block that alignment reached or did not, and at an entry.
static const float REACHED_PRICE = 0.5f, UNREACHED_PRICE = 0.01f, ENTRY_PRICE = 2.0f;

struct solving {
    struct hw_remapping *remapping;
    hw_u32_vec starts; // where each function's batches begin, and then their end
    struct hw_func_counts *results;
};

static void add_estimate(const struct hw_cfg *cfg, const struct hw_estimate *estimate,
                         struct hw_observations *observed, double *mispredicts)
{
    struct hw_block_observations *block = &observed->blocks[estimate->block];
    uint32_t edge = cfg->blocks[estimate->block].first_edge + estimate->item;
    switch (estimate->kind) {
    case HW_ESTIMATE_ENTER:
        block->enter.count += estimate->amount;
        break;
    case HW_ESTIMATE_RUN:
        block->run.count += estimate->amount;
        break;
    case HW_ESTIMATE_LEAVE:
        block->leave.count += estimate->amount;
        break;
    case HW_ESTIMATE_EDGE:
        observed->edges[edge].count += estimate->amount;
        mispredicts[edge] += estimate->amount * estimate->mispredict_rate;
        break;
    case HW_ESTIMATE_CALL:
        break;
    }
}

// Flow ends inside a block only at a call that hardly returns, or whose exceptions were caught.
static bool may_leave(const struct hw_cfg *cfg, const struct hw_observations *observed, uint32_t id)
{
    const struct hw_block *block = &cfg->blocks[id];
    if (!block->edge_count || block->exit == HW_EXIT_BRANCH_TAIL_CALL || hw_is_goto(cfg, block))
        return true;
    size_t site = hw_lower_bound(cfg->sites, cfg->site_count, block, id);
    if (site == cfg->site_count || cfg->sites[site].block != id)
        return false;
    for (size_t i = hw_lower_bound(cfg->throws, cfg->throw_count, block, id);
         i < cfg->throw_count && cfg->throws[i].block == id; i++)
        if (observed->blocks[cfg->throws[i].pad].enter.count)
            return true;
    return observed->blocks[id].leave.count > 0.9 * observed->blocks[id].run.count;
}

static void set_weights(const struct hw_cfg *cfg, struct hw_observations *observed)
{
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        if (!may_leave(cfg, observed, i))
            observed->blocks[i].leave.count = 0;
        if (!block->is_entry && !block->is_landing_pad && !block->is_address_taken)
            observed->blocks[i].enter.count = 0;
    }
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        struct hw_block_observations *observation = &observed->blocks[i];
        float price = observation->run.count ? REACHED_PRICE : UNREACHED_PRICE;
        observation->run = (struct hw_observation){0};
        observation->enter.weight = observation->enter.count || i ? ENTRY_PRICE : 0;
        observation->leave.weight = price;
        HW_EACH_OF (edge, observed->edges + block->first_edge, block->edge_count)
            edge->weight = price;
    }
}

static bool fold_call(struct hw_call_count *kept, const struct hw_call_count *call)
{
    if (kept->offset != call->offset || kept->callee != call->callee)
        return false;
    hw_add(&kept->count, call->count);
    hw_add(&kept->mispredicts, call->mispredicts);
    return true;
}

static hw_error *solve_calls(const struct hw_remapping *remapping,
                             const struct hw_estimate *estimates, size_t count,
                             struct hw_func_counts *counts, struct hw_arena *arena)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_call_count) calls = {0};
    HW_EACH_OF (call, estimates, count)
        if (call->kind == HW_ESTIMATE_CALL)
            HW_TRY(hw_vec_push(&calls, {counts->cfg->blocks[call->block].offset + call->item,
                                        call->callee, 0, hw_whole_count(call->amount),
                                        hw_whole_count(call->amount * call->mispredict_rate)}));
    HW_TRY(hw_sort_by(&calls, callee));
    HW_TRY(hw_sort_by(&calls, offset));
    hw_fold(&calls, fold_call);
    return hw_count_calls(counts, remapping->binary, calls.at, calls.count, arena);
}

static hw_error *join_batches(const struct solving *solving, size_t index, hw_estimate_vec *joined)
{
    const uint32_t *starts = &solving->starts.at[index];
    joined->count = 0;
    HW_EACH_OF (batch, solving->remapping->batches.at + starts[0], starts[1] - starts[0]) {
        HW_TRY(hw_vec_append(joined, batch->estimates, batch->count));
        HW_EACH_OF (estimate, joined->at + joined->count - batch->count, batch->count)
            estimate->amount *= batch->scale;
    }
    return NULL;
}

static hw_error *solve_func(void *context, size_t index, unsigned worker)
{
    struct solving *solving = context;
    struct hw_remapping *remapping = solving->remapping;
    struct hw_arena *scratch = hw_fresh_scratch(remapping, worker);
    HW_TRY(join_batches(solving, index, &remapping->workers[worker].estimates));
    const struct hw_estimate *estimates = remapping->workers[worker].estimates.at;
    size_t count = remapping->workers[worker].estimates.count;
    const struct hw_cfg *cfg = remapping->code.cfgs->by_func[estimates->func];
    struct hw_func_counts *counts = &solving->results[index];
    HW_TRY(hw_func_counts_init(counts, cfg, &remapping->workers[worker].counts));

    struct hw_observations observed;
    HW_TRY(hw_observations_init(&observed, cfg, scratch));
    double *mispredicts = HW_NEED(hw_arena_new(scratch, double, cfg->edge_count));
    HW_EACH_OF (estimate, estimates, count)
        add_estimate(cfg, estimate, &observed, mispredicts);
    if (remapping->profile->kind == HW_PROFILE_SAMPLES) {
        for (uint32_t i = 0; i < cfg->block_count; i++)
            hw_add(&counts->weight,
                   counts->blocks[i].samples = hw_whole_count(observed.blocks[i].run.count));
        hw_counts_derive(counts);
        return NULL;
    }

    set_weights(cfg, &observed);
    HW_TRY(hw_balance(&observed, counts, scratch));
    for (uint32_t i = 0; i < cfg->edge_count; i++)
        counts->edges[i].mispredicts =
            HW_MIN(hw_whole_count(mispredicts[i]), counts->edges[i].count);
    return solve_calls(remapping, estimates, count, counts, &remapping->workers[worker].counts);
}

void hw_index_counts(struct hw_counts *counts)
{
    memset(counts->index_of, 0, counts->cfgs->binary->funcs.count * sizeof *counts->index_of);
    for (uint32_t i = 0; i < counts->funcs.count; i++)
        counts->index_of[counts->funcs.at[i].func] = i;
}

hw_error *hw_add_estimates(struct hw_remapping *remapping, const struct hw_estimate *estimates,
                           size_t count, double scale)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint32_t func = estimates[first].func;
        while (end < count && estimates[end].func == func)
            end++;
        if (!hw_counts_of(&remapping->counts, func))
            HW_TRY(hw_vec_push(&remapping->batches,
                               {func, (uint32_t)(end - first), estimates + first, scale}));
    }
    return NULL;
}

hw_error *hw_solve_estimates(struct hw_remapping *remapping)
{
    hw_estimate_batch_vec *batches = &remapping->batches;
    HW_SCOPED(hw_vec_free) hw_u32_vec starts = {0};
    HW_TRY(hw_sort_by(batches, func));
    for (size_t i = 0; i <= batches->count; i++)
        if (i == 0 || i == batches->count || batches->at[i].func != batches->at[i - 1].func)
            HW_TRY(hw_vec_push(&starts, (uint32_t)i));
    if (!batches->count)
        return NULL;

    size_t solved = remapping->counts.funcs.count;
    HW_TRY(hw_vec_resize(&remapping->counts.funcs, solved + starts.count - 1));
    struct solving solving = {remapping, starts, remapping->counts.funcs.at + solved};
    HW_TRY(hw_parallel_for(remapping->env, starts.count - 1, solve_func, &solving));
    batches->count = 0;
    hw_index_counts(&remapping->counts);
    return NULL;
}
