// The figures of a finished rewrite: dyno-stats before and after, and what was left alone.
#include "rewrite/rewrite.h"

struct worker {
    struct hw_dyno before, after;
} HW_OWN_CACHE_LINES;

struct counting {
    const struct hw_binary *binary;
    const struct hw_layout *layout;
    const struct hw_rewritten *result;
    struct worker *workers;
};

static hw_error *count_func(void *context, size_t index, unsigned worker)
{
    const struct counting *counting = context;
    const struct hw_func_layout *func = &counting->layout->funcs.at[index];
    struct hw_dyno_order order = {func->blocks, func->counts->cfg->block_count, func->hot_count};
    if (order.count == 0)
        return NULL;
    struct worker *own = &counting->workers[worker];
    bool moved = counting->result->skips.at[index] == HW_SKIP_NONE;
    return hw_dyno_add(&own->before, &own->after, counting->binary, func->counts,
                       moved ? &order : NULL);
}

void hw_func_group_add(struct hw_func_group *group, uint32_t func, uint64_t weight)
{
    if (group->func_count++ == 0 || weight > group->heaviest_weight) {
        group->heaviest = func;
        group->heaviest_weight = weight;
    }
    hw_add(&group->weight, weight);
}

hw_error *hw_rewrite_summarize(const struct hw_binary *binary, const struct hw_layout *layout,
                               const struct hw_rewritten *result, const struct hw_env *env,
                               struct hw_rewrite_summary *summary)
{
    HW_AUTO(free) struct worker *workers = HW_NEED(hw_new_workers(env, sizeof *workers));
    struct counting counting = {binary, layout, result, workers};
    HW_TRY(hw_parallel_for_many(env, layout->funcs.count, count_func, &counting));
    HW_EACH_OF (worker, workers, hw_thread_count(env)) {
        hw_dyno_merge(&summary->before, &worker->before);
        hw_dyno_merge(&summary->after, &worker->after);
    }
    for (size_t i = 0; i < layout->funcs.count; i++) {
        const struct hw_func_counts *counts = layout->funcs.at[i].counts;
        if (binary->funcs.at[counts->func].is_plt) // the copies bypass it
            continue;
        summary->left_count += result->skips.at[i] != HW_SKIP_NONE;
        hw_func_group_add(&summary->by_skip[result->skips.at[i]], counts->func, counts->weight);
        hw_add(&summary->weight, counts->weight);
    }
    return NULL;
}
