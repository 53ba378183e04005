// An orphan is a function that the new counts call, but that no old function became. It borrows
// its branch probabilities from the old function that is most like it, often another instance of
// its template. If none is, it gets those that its code suggests.
#include "remap/search.h"

#include "remap/odds.h"

static const float LEAST_LIKENESS = 0.9f;
static const float GUESS_CONFIDENCE = 0.2f;
static const float MOST_RUNS = 60; // for each call of a donor: a wrong guess must not weigh much
enum { GENERATIONS = 2, MAX_DONORS = 24 };

struct orphan {
    uint32_t func;
    uint64_t calls;
};
typedef HW_VEC(struct orphan) orphan_vec;

static bool fold_orphan(struct orphan *kept, const struct orphan *orphan)
{
    if (kept->func == orphan->func)
        hw_add(&kept->calls, orphan->calls);
    return kept->func == orphan->func;
}

static hw_error *find_orphans(const struct hw_counts *counts, size_t first, orphan_vec *orphans)
{
    HW_EACH_OF (caller, counts->funcs.at + first, counts->funcs.count - first)
        HW_EACH_OF (call, caller->calls, caller->call_count)
            if (call->callee != HW_NONE && !call->callee_offset &&
                !hw_counts_of(counts, call->callee))
                HW_TRY(hw_vec_push(orphans, {call->callee, call->count}));
    HW_TRY(hw_sort_by(orphans, func));
    hw_fold(orphans, fold_orphan);
    return NULL;
}

// Each old function under its hash and the base of its name, the heaviest first.
static hw_error *index_donors(const struct hw_remapping *remapping, hw_func_index *donors)
{
    HW_SCOPED(hw_vec_free) hw_func_index by_weight = {0};
    for (uint32_t old = 0; old < remapping->old_count; old++) {
        const struct hw_old_func *func = &remapping->olds[old];
        if (func->weight && func->weight < MOST_RUNS * func->shape.blocks[0].entered)
            HW_TRY(hw_vec_push(&by_weight, {(uint64_t)(0x1p40 / (1 + func->weight)), old}));
    }
    HW_TRY(hw_sort_by(&by_weight, key));
    HW_EACH (item, &by_weight) {
        HW_TRY(hw_vec_push(donors, {remapping->olds[item->func].hash, item->func}));
        HW_TRY(hw_vec_push(donors, {remapping->olds[item->func].sketch.base, item->func}));
    }
    return hw_sort_by(donors, key);
}

static uint32_t choose_donor(const struct hw_remapping *remapping, const hw_func_index *donors,
                             uint32_t func)
{
    uint64_t keys[] = {remapping->code.hashes.by_func[func].function,
                       remapping->sketches[func].base};
    uint32_t donor = HW_NONE;
    float best = LEAST_LIKENESS;
    HW_EACH_OF (key, keys, HW_COUNT(keys)) {
        size_t first = hw_lower_bound(donors->at, donors->count, key, *key);
        size_t end = *key ? hw_rank(donors->at, donors->count, key, *key) : first;
        for (size_t i = first; i < HW_MIN(end, first + MAX_DONORS); i++) {
            uint32_t old = donors->at[i].func;
            float likeness = hw_code_similarity(remapping, old, func) +
                             0.5f * hw_name_similarity(&remapping->olds[old].sketch,
                                                       &remapping->sketches[func], 0.7f);
            if (likeness > best) {
                best = likeness;
                donor = old;
            }
        }
    }
    return donor;
}

static hw_error *deposit_guess(struct hw_remapping *remapping, const struct orphan *orphan)
{
    struct hw_arena *scratch = hw_fresh_scratch(remapping, 0);
    const struct hw_cfg *cfg = remapping->code.cfgs->by_func[orphan->func];
    double *runs, calls = (double)orphan->calls;
    float *odds;
    HW_TRY(hw_guess_odds(remapping->binary, cfg, scratch, &odds));
    HW_TRY(hw_expect_runs(cfg, odds, scratch, &runs));
    hw_deposit_vec *deposits = &remapping->workers->deposits;
    deposits->count = 0;
    HW_TRY(hw_vec_push(deposits, {cfg->func, HW_DEPOSIT_ENTER, .amount = calls}));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        double amount = calls * runs[i];
        if (amount < 0.5)
            continue;
        HW_TRY(
            hw_vec_push(deposits, {cfg->func, block->edge_count ? HW_DEPOSIT_RUN : HW_DEPOSIT_LEAVE,
                                   i, .confidence = GUESS_CONFIDENCE, .amount = amount}));
        for (uint32_t edge = 0; edge < block->edge_count; edge++)
            HW_TRY(hw_vec_push(deposits, {cfg->func, HW_DEPOSIT_EDGE, i, edge,
                                          .amount = amount * odds[block->first_edge + edge]}));
    }
    return hw_add_deposits(remapping, HW_NEED(hw_arena_copy_vec(&remapping->arena, deposits)),
                           deposits->count, 1);
}

static hw_error *adopt(struct hw_remapping *remapping, const hw_func_index *donors,
                       const orphan_vec *orphans)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_func_transfer) transfers = {0};
    HW_EACH (orphan, orphans)
        HW_TRY(hw_vec_push(&funcs, orphan->func));
    HW_TRY(hw_code_view_add(&remapping->code, &funcs, remapping->env));
    HW_EACH (orphan, orphans) {
        const struct hw_cfg *cfg = remapping->code.cfgs->by_func[orphan->func];
        uint32_t donor = cfg->block_count ? choose_donor(remapping, donors, orphan->func) : HW_NONE;
        if (!cfg->block_count)
            HW_TRY(
                hw_vec_push(&remapping->counts.funcs, {cfg->func, cfg, .entered = orphan->calls}));
        else if (donor == HW_NONE)
            HW_TRY(deposit_guess(remapping, orphan));
        else
            HW_TRY(hw_vec_push(&transfers, {donor, orphan->func,
                                            (double)orphan->calls /
                                                remapping->olds[donor].shape.blocks[0].entered}));
    }
    hw_index_counts(&remapping->counts);
    HW_TRY(hw_transfer_funcs(remapping, transfers.at, transfers.count, false));
    return hw_settle_deposits(remapping);
}

hw_error *hw_adopt_orphans(struct hw_remapping *remapping, uint64_t *count)
{
    HW_SCOPED(hw_vec_free) hw_func_index donors = {0};
    HW_TRY(index_donors(remapping, &donors));
    size_t searched = 0;
    for (int generation = 0; generation < GENERATIONS; generation++) {
        HW_SCOPED(hw_vec_free) orphan_vec orphans = {0};
        HW_TRY(find_orphans(&remapping->counts, searched, &orphans));
        searched = remapping->counts.funcs.count;
        *count += orphans.count;
        HW_TRY(adopt(remapping, &donors, &orphans));
    }
    return NULL;
}
