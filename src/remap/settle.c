// Deposits are estimates, with gaps where alignment lost its way. They become the wishes of a flow
// problem, as firm as the matches behind them, and what nothing is known about fills in the gaps.
#include "remap/state.h"

#include "remap/balance.h"
#include "remap/odds.h"

#include <math.h>

static const float UNKNOWN_PRICE = 0.01f;
static const float UNUSED_PRICE = 0.7f; // of an edge that a matched block did not take
static const float ENTRY_FIRMNESS = 10.0f;
static const float SIDE_ENTRY_PRICE = 2.0f;

struct settling {
    struct hw_remapping *remapping;
    hw_u32_vec starts; // where each function's batches begin, and then their end
    struct hw_func_counts *results;
};

// While deposits add up, a block's `run` holds its runs, and those times their confidence.
static void add_deposit(const struct hw_cfg *cfg, const struct hw_deposit *deposit,
                        struct hw_wishes *wishes, double *mispredicts)
{
    struct hw_block_wishes *block = &wishes->blocks[deposit->block];
    uint32_t edge = cfg->blocks[deposit->block].first_edge + deposit->item;
    switch (deposit->kind) {
    case HW_DEPOSIT_ENTER:
        block->enter.count += deposit->amount;
        break;
    case HW_DEPOSIT_RUN:
        block->run.count += deposit->amount;
        block->run.firmness += deposit->amount * deposit->confidence;
        break;
    case HW_DEPOSIT_LEAVE:
        block->leave.count += deposit->amount;
        break;
    case HW_DEPOSIT_EDGE:
        wishes->edges[edge].count += deposit->amount;
        mispredicts[edge] += deposit->amount * deposit->mispredict_rate;
        break;
    case HW_DEPOSIT_CALL:
        break;
    }
}

// Flow ends inside a block only at a call that hardly returns, or whose exceptions were caught.
static bool may_leave(const struct hw_cfg *cfg, const struct hw_wishes *wishes, uint32_t id)
{
    const struct hw_block *block = &cfg->blocks[id];
    if (!block->edge_count || block->exit == HW_EXIT_BRANCH_TAIL_CALL)
        return true;
    size_t site = hw_lower_bound(cfg->sites, cfg->site_count, block, id);
    if (site == cfg->site_count || cfg->sites[site].block != id)
        return false;
    for (size_t i = hw_lower_bound(cfg->throws, cfg->throw_count, block, id);
         i < cfg->throw_count && cfg->throws[i].block == id; i++)
        if (wishes->blocks[cfg->throws[i].pad].enter.count)
            return true;
    return wishes->blocks[id].leave.count > 0.9 * wishes->blocks[id].run.count;
}

static void firm_up(const struct hw_cfg *cfg, const float *odds, struct hw_wishes *wishes)
{
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        if (!may_leave(cfg, wishes, i))
            wishes->blocks[i].leave.count = 0;
        if (!block->is_entry && !block->is_landing_pad)
            wishes->blocks[i].enter.count = 0;
    }
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        struct hw_block_wishes *wish = &wishes->blocks[i];
        double confidence = wish->run.count ? wish->run.firmness / wish->run.count : 0;
        wish->run = (struct hw_wish){0};
        wish->enter.firmness = wish->enter.count ? ENTRY_FIRMNESS : i ? SIDE_ENTRY_PRICE : 0;
        wish->leave.firmness = UNKNOWN_PRICE + confidence * (block->edge_count ? 1 : UNUSED_PRICE);
        for (uint32_t e = block->first_edge; e < block->first_edge + block->edge_count; e++)
            wishes->edges[e].firmness =
                wishes->edges[e].count
                    ? UNKNOWN_PRICE + confidence
                    : UNKNOWN_PRICE * (0.5f - logf(odds[e])) + UNUSED_PRICE * confidence;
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

static hw_error *settle_calls(const struct hw_remapping *remapping,
                              const struct hw_deposit *deposits, size_t count,
                              struct hw_func_counts *counts, struct hw_arena *arena)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_call_count) calls = {0};
    HW_EACH_OF (call, deposits, count)
        if (call->kind == HW_DEPOSIT_CALL)
            HW_TRY(hw_vec_push(&calls, {counts->cfg->blocks[call->block].offset + call->item,
                                        call->callee, 0, hw_whole_count(call->amount),
                                        hw_whole_count(call->amount * call->mispredict_rate)}));
    HW_TRY(hw_sort_by(&calls, callee));
    HW_TRY(hw_sort_by(&calls, offset));
    hw_fold(&calls, fold_call);
    return hw_count_calls(counts, remapping->binary, calls.at, calls.count, arena);
}

static hw_error *join_batches(const struct settling *settling, size_t index, hw_deposit_vec *joined)
{
    const uint32_t *starts = &settling->starts.at[index];
    joined->count = 0;
    HW_EACH_OF (batch, settling->remapping->batches.at + starts[0], starts[1] - starts[0]) {
        HW_TRY(hw_vec_append(joined, batch->deposits, batch->count));
        HW_EACH_OF (deposit, joined->at + joined->count - batch->count, batch->count)
            deposit->amount *= batch->scale;
    }
    return NULL;
}

static hw_error *settle_func(void *context, size_t index, unsigned worker)
{
    struct settling *settling = context;
    struct hw_remapping *remapping = settling->remapping;
    struct hw_arena *scratch = hw_fresh_scratch(remapping, worker);
    HW_TRY(join_batches(settling, index, &remapping->workers[worker].deposits));
    const struct hw_deposit *deposits = remapping->workers[worker].deposits.at;
    size_t count = remapping->workers[worker].deposits.count;
    const struct hw_cfg *cfg = remapping->code.cfgs->by_func[deposits->func];
    struct hw_func_counts *counts = &settling->results[index];
    HW_TRY(hw_func_counts_init(counts, cfg, &remapping->workers[worker].counts));

    struct hw_wishes wishes;
    HW_TRY(hw_wishes_init(&wishes, cfg, scratch));
    double *mispredicts = HW_NEED(hw_arena_new(scratch, double, cfg->edge_count));
    HW_EACH_OF (deposit, deposits, count)
        add_deposit(cfg, deposit, &wishes, mispredicts);
    if (remapping->profile->kind == HW_PROFILE_SAMPLES) {
        for (uint32_t i = 0; i < cfg->block_count; i++)
            hw_add(&counts->weight,
                   counts->blocks[i].samples = hw_whole_count(wishes.blocks[i].run.count));
        hw_counts_derive(counts);
        return NULL;
    }

    float *odds;
    HW_TRY(hw_guess_odds(remapping->binary, cfg, scratch, &odds));
    firm_up(cfg, odds, &wishes);
    HW_TRY(hw_balance(&wishes, counts, scratch));
    for (uint32_t i = 0; i < cfg->edge_count; i++)
        counts->edges[i].mispredicts =
            HW_MIN(hw_whole_count(mispredicts[i]), counts->edges[i].count);
    return settle_calls(remapping, deposits, count, counts, &remapping->workers[worker].counts);
}

void hw_index_counts(struct hw_counts *counts)
{
    memset(counts->index_of, 0, counts->cfgs->binary->funcs.count * sizeof *counts->index_of);
    for (uint32_t i = 0; i < counts->funcs.count; i++)
        counts->index_of[counts->funcs.at[i].func] = i;
}

hw_error *hw_add_deposits(struct hw_remapping *remapping, const struct hw_deposit *deposits,
                          size_t count, double scale)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint32_t func = deposits[first].func;
        while (end < count && deposits[end].func == func)
            end++;
        if (!hw_counts_of(&remapping->counts, func))
            HW_TRY(hw_vec_push(&remapping->batches,
                               {func, (uint32_t)(end - first), deposits + first, scale}));
    }
    return NULL;
}

hw_error *hw_settle_deposits(struct hw_remapping *remapping)
{
    hw_deposit_batch_vec *batches = &remapping->batches;
    HW_SCOPED(hw_vec_free) hw_u32_vec starts = {0};
    HW_TRY(hw_sort_by(batches, func));
    for (size_t i = 0; i <= batches->count; i++)
        if (i == 0 || i == batches->count || batches->at[i].func != batches->at[i - 1].func)
            HW_TRY(hw_vec_push(&starts, (uint32_t)i));
    if (!batches->count)
        return NULL;

    size_t settled = remapping->counts.funcs.count;
    HW_TRY(hw_vec_resize(&remapping->counts.funcs, settled + starts.count - 1));
    struct settling settling = {remapping, starts, remapping->counts.funcs.at + settled};
    HW_TRY(hw_parallel_for(remapping->env, starts.count - 1, settle_func, &settling));
    batches->count = 0;
    hw_index_counts(&remapping->counts);
    return NULL;
}
