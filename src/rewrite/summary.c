#include "rewrite/rewrite.h"

struct counting {
    const struct hw_binary *binary;
    const struct hw_layout *layout;
    const struct hw_rewritten *result;
    struct hw_dyno *before, *after; // by worker
};

static hw_error *count_func(void *context, size_t index, unsigned worker)
{
    const struct counting *counting = context;
    const struct hw_func_layout *func = &counting->layout->funcs.at[index];
    struct hw_dyno_order order = {func->blocks, func->counts->cfg->block_count, func->hot_count};
    if (order.count == 0)
        return NULL;
    bool moved = counting->result->holds.at[index] == HW_HOLD_NONE;
    HW_TRY(hw_dyno_add(&counting->before[worker], counting->binary, func->counts, NULL));
    return hw_dyno_add(&counting->after[worker], counting->binary, func->counts,
                       moved ? &order : NULL);
}

hw_error *hw_rewrite_summarize(const struct hw_binary *binary, const struct hw_layout *layout,
                               const struct hw_rewritten *result, const struct hw_env *env,
                               struct hw_rewrite_summary *summary)
{
    size_t workers = hw_thread_count(env);
    HW_AUTO(free) struct hw_dyno *parts = HW_NEED(calloc(2 * workers, sizeof *parts));
    struct counting counting = {binary, layout, result, parts, parts + workers};
    HW_TRY(hw_parallel_for(env, layout->funcs.count, count_func, &counting));
    for (size_t i = 0; i < workers; i++) {
        hw_dyno_merge(&summary->before, &counting.before[i]);
        hw_dyno_merge(&summary->after, &counting.after[i]);
    }
    for (size_t i = 0; i < layout->funcs.count; i++) {
        const struct hw_func_counts *counts = layout->funcs.at[i].counts;
        struct hw_held *held = &summary->by_hold[result->holds.at[i]];
        if (held->func_count++ == 0 || counts->weight > held->heaviest_weight) {
            held->heaviest = counts->func;
            held->heaviest_weight = counts->weight;
        }
        hw_add(&held->weight, counts->weight);
        hw_add(&summary->weight, counts->weight);
    }
    return NULL;
}
