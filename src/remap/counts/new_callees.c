// Counts for the functions that the new counts call, but that no old function became. Each borrows
// its branch probabilities from a model: the old function that is most like it, often another
// instance of its template. If none is, they are predicted from its code.
#include "remap/funcs/candidates.h"

#include "counts/infer/predict.h"

static const float LEAST_SIMILARITY = 0.9f;
static const float MOST_RUNS = 60; // for each call of a model: a wrong guess must not weigh much
enum { MAX_MODELS = 24 };

struct new_callee {
    uint32_t func;
    uint64_t calls;
};
typedef HW_VEC(struct new_callee) new_callee_vec;

static bool fold_callee(struct new_callee *kept, const struct new_callee *callee)
{
    if (kept->func == callee->func)
        hw_add(&kept->calls, callee->calls);
    return kept->func == callee->func;
}

static hw_error *find_new_callees(const struct hw_counts *counts, new_callee_vec *callees)
{
    HW_EACH (caller, &counts->funcs)
        HW_EACH_OF (call, caller->calls, caller->call_count)
            if (call->callee != HW_NONE && !call->callee_offset &&
                !hw_counts_of(counts, call->callee))
                HW_TRY(hw_vec_push(callees, {call->callee, call->count}));
    HW_TRY(hw_sort_by(callees, func));
    hw_fold(callees, fold_callee);
    return NULL;
}

// Each old function under its hash and the base of its name, the heaviest first.
static hw_error *index_models(const struct hw_remapping *remapping, hw_func_index *models)
{
    HW_SCOPED(hw_vec_free) hw_func_index by_weight = {0};
    for (uint32_t old = 0; old < remapping->old_count; old++) {
        const struct hw_old_func *func = &remapping->olds[old];
        if (func->weight && func->weight < MOST_RUNS * func->graph.blocks[0].entered)
            HW_TRY(hw_vec_push(&by_weight, {(uint64_t)(0x1p40 / (1 + func->weight)), old}));
    }
    HW_TRY(hw_sort_by(&by_weight, key));
    HW_EACH (item, &by_weight) {
        HW_TRY(hw_vec_push(models, {remapping->olds[item->func].hash, item->func}));
        HW_TRY(hw_vec_push(models, {remapping->olds[item->func].sketch.base, item->func}));
    }
    return hw_sort_by(models, key);
}

static uint32_t choose_model(const struct hw_remapping *remapping, const hw_func_index *models,
                             uint32_t func)
{
    uint64_t keys[] = {remapping->code.hashes.by_func[func].function,
                       remapping->sketches[func].base};
    uint32_t model = HW_NONE;
    float best = LEAST_SIMILARITY;
    HW_EACH_OF (key, keys, HW_COUNT(keys)) {
        size_t first = hw_lower_bound(models->at, models->count, key, *key);
        size_t end = *key ? hw_rank(models->at, models->count, key, *key) : first;
        for (size_t i = first; i < HW_MIN(end, first + MAX_MODELS); i++) {
            uint32_t old = models->at[i].func;
            float similarity = hw_code_similarity(remapping, old, func) +
                               0.5f * hw_name_similarity(&remapping->olds[old].sketch,
                                                         &remapping->sketches[func], 0.7f);
            if (similarity > best) {
                best = similarity;
                model = old;
            }
        }
    }
    return model;
}

static hw_error *estimate_from_code(struct hw_remapping *remapping, const struct new_callee *callee)
{
    struct hw_arena *scratch = hw_fresh_scratch(remapping, 0);
    const struct hw_cfg *cfg = remapping->code.cfgs->by_func[callee->func];
    double *runs, calls = (double)callee->calls;
    float *probs;
    HW_TRY(hw_predict_edges(remapping->binary, cfg, scratch, &probs));
    HW_TRY(hw_predict_runs(cfg, probs, scratch, &runs));
    hw_estimate_vec *estimates = &remapping->workers->estimates;
    estimates->count = 0;
    HW_TRY(hw_vec_push(estimates, {cfg->func, HW_ESTIMATE_ENTER, .amount = calls}));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        double amount = calls * runs[i];
        if (amount < 0.5)
            continue;
        HW_TRY(hw_vec_push(estimates,
                           {cfg->func, block->edge_count ? HW_ESTIMATE_RUN : HW_ESTIMATE_LEAVE, i,
                            .amount = amount}));
        for (uint32_t edge = 0; edge < block->edge_count; edge++)
            HW_TRY(hw_vec_push(estimates, {cfg->func, HW_ESTIMATE_EDGE, i, edge,
                                           .amount = amount * probs[block->first_edge + edge]}));
    }
    return hw_add_estimates(remapping, HW_NEED(hw_arena_copy_vec(&remapping->arena, estimates)),
                            estimates->count, 1);
}

static hw_error *estimate_callees(struct hw_remapping *remapping, const hw_func_index *models,
                                  const new_callee_vec *callees)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_func_transfer) transfers = {0};
    HW_EACH (callee, callees)
        HW_TRY(hw_vec_push(&funcs, callee->func));
    HW_TRY(hw_code_view_add(&remapping->code, &funcs, remapping->env));
    HW_EACH (callee, callees) {
        const struct hw_cfg *cfg = remapping->code.cfgs->by_func[callee->func];
        uint32_t model = cfg->block_count ? choose_model(remapping, models, callee->func) : HW_NONE;
        if (!cfg->block_count)
            HW_TRY(
                hw_vec_push(&remapping->counts.funcs, {cfg->func, cfg, .entered = callee->calls}));
        else if (model == HW_NONE)
            HW_TRY(estimate_from_code(remapping, callee));
        else
            HW_TRY(hw_vec_push(&transfers, {model, callee->func,
                                            (double)callee->calls /
                                                remapping->olds[model].graph.blocks[0].entered}));
    }
    hw_index_counts(&remapping->counts);
    HW_TRY(hw_transfer_funcs(remapping, transfers.at, transfers.count, false));
    return hw_solve_estimates(remapping);
}

hw_error *hw_estimate_new_callees(struct hw_remapping *remapping, uint64_t *count)
{
    HW_SCOPED(hw_vec_free) hw_func_index models = {0};
    HW_TRY(index_models(remapping, &models));
    HW_SCOPED(hw_vec_free) new_callee_vec callees = {0};
    HW_TRY(find_new_callees(&remapping->counts, &callees));
    *count = callees.count;
    return estimate_callees(remapping, &models, &callees);
}
