// The sum of two sets of counts on the same CFGs.
#include "base/sort.h"
#include "counts/counts.h"

static hw_error *add_func(struct hw_func_counts *sum, const struct hw_func_counts *part,
                          struct hw_arena *arena)
{
    for (uint32_t i = 0; i < sum->cfg->block_count; i++) {
        hw_add(&sum->blocks[i].entered, part->blocks[i].entered);
        hw_add(&sum->blocks[i].caught, part->blocks[i].caught);
        hw_add(&sum->blocks[i].samples, part->blocks[i].samples);
        hw_add(&sum->blocks[i].executed, part->blocks[i].executed);
        hw_add(&sum->blocks[i].recursive_returns, part->blocks[i].recursive_returns);
    }
    for (uint32_t i = 0; i < sum->cfg->edge_count; i++) {
        hw_add(&sum->edges[i].count, part->edges[i].count);
        hw_add(&sum->edges[i].mispredicts, part->edges[i].mispredicts);
    }
    hw_add(&sum->entered, part->entered);
    hw_add(&sum->entered_from_outside, part->entered_from_outside);
    hw_add(&sum->weight, part->weight);
    hw_add(&sum->misfit, part->misfit);

    HW_SCOPED(hw_vec_free) hw_call_vec calls = {0};
    HW_TRY(hw_vec_append(&calls, sum->calls, sum->call_count));
    HW_TRY(hw_vec_append(&calls, part->calls, part->call_count));
    return hw_set_calls(sum, &calls, arena);
}

static hw_error *make_sum(struct hw_counts *sum, const struct hw_counts *const parts[2],
                          const struct hw_env *env)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH_OF (part, parts, 2)
        HW_EACH (func, &(*part)->funcs)
            HW_TRY(hw_vec_push(&funcs, func->func));
    HW_TRY(hw_counts_init(sum, parts[0]->cfgs, funcs.at, funcs.count, env));
    sum->kind = parts[0]->kind;
    HW_EACH_OF (part, parts, 2) {
        hw_add(&sum->lost_weight, (*part)->lost_weight);
        HW_EACH (func, &(*part)->funcs)
            HW_TRY(add_func(hw_counts_of(sum, func->func), func, &sum->arena));
    }
    return NULL;
}

hw_error *hw_counts_add(struct hw_counts *sum, struct hw_counts *part, const struct hw_env *env)
{
    HW_SCOPED(hw_counts_free) struct hw_counts first = *sum;
    HW_SCOPED(hw_counts_free) struct hw_counts second = *part;
    *sum = *part = (struct hw_counts){0};
    if (first.cfgs)
        return make_sum(sum, (const struct hw_counts *[]){&first, &second}, env);
    *sum = second;
    second = (struct hw_counts){0};
    return NULL;
}
