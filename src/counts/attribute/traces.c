// Attributes traces function by function, on all threads.
#include "counts/attribute/state.h"

struct pool {
    struct hw_attribution *work;
    struct hw_attribution_worker *workers;
    size_t count;
};

static void pool_free(struct pool *pool)
{
    struct hw_attribute_stats *stats = pool->work->stats;
    HW_EACH_OF (worker, pool->workers, pool->count) {
        hw_add(&stats->ranges, worker->stats.ranges);
        hw_add(&stats->mismatching, worker->stats.mismatching);
        hw_add(&stats->out_of_range, worker->stats.out_of_range);
        hw_vec_free(&worker->own);
        hw_vec_free(&worker->foreign);
        hw_vec_free(&worker->fall_throughs);
        hw_arena_adopt(&pool->work->offsets->arena, &worker->arena);
    }
    free(pool->workers);
}

static size_t first_departure(const struct hw_attribution *work, size_t tally)
{
    return tally < work->tallies.count ? work->tallies.at[tally].first_departure
                                       : work->traces->traces.count;
}

// Takes the ranges in a function, and the branches from there up to the next function. It fills two
// runs: the function's own, and that of the code in between.
static hw_error *attribute_func(void *context, size_t index, unsigned worker_id)
{
    const struct pool *pool = context;
    const struct hw_attribution *work = pool->work;
    struct hw_attribution_worker *worker = &pool->workers[worker_id];
    struct hw_tally *tally = &work->tallies.at[index];
    worker->own.count = worker->foreign.count = 0;
    HW_TRY(hw_attribute_ranges(work, worker, tally));
    HW_TRY(hw_attribute_branches(work, worker, tally->first_departure,
                                 first_departure(work, index + 1)));
    HW_EACH (branch, &worker->own)
        hw_add(&tally->weight, branch->count);
    HW_TRY(hw_sort_by(&worker->own, from)); // which is cheap while they are in the cache

    struct hw_branch_run *runs = &work->offsets->runs.at[2 * index];
    runs[0] = (struct hw_branch_run){tally->origin, tally->fragment != NULL,
                                     HW_NEED(hw_arena_copy_vec(&worker->arena, &worker->own)),
                                     worker->own.count};
    runs[1] = (struct hw_branch_run){HW_NONE, false,
                                     HW_NEED(hw_arena_copy_vec(&worker->arena, &worker->foreign)),
                                     worker->foreign.count};
    return NULL;
}

// The branches of a moved fragment are its origin's.
static void pass_weights_to_origins(const struct hw_attribution *work)
{
    HW_EACH (tally, &work->tallies) {
        if (tally->origin != tally->func) {
            hw_add(&hw_tally_of(work, tally->origin)->weight, tally->weight);
            tally->weight = 0;
        }
    }
}

hw_error *hw_attribute_traces(struct hw_attribution *work)
{
    HW_EACH (sample, &work->traces->samples)
        hw_add(&work->stats->unused_samples, sample->count);

    HW_SCOPED(pool_free)
    struct pool pool = {work, HW_NEED(hw_new_workers(work->env, sizeof *pool.workers)),
                        hw_thread_count(work->env)};
    HW_TRY(hw_vec_resize(&work->offsets->runs, 2 * work->tallies.count));
    HW_TRY(hw_attribute_branches(work, pool.workers, 0, first_departure(work, 0)));
    HW_TRY(hw_offsets_add_run(work->offsets, HW_NONE, &pool.workers->foreign));
    HW_TRY(hw_parallel_for_many(work->env, work->tallies.count, attribute_func, &pool));
    pass_weights_to_origins(work);
    return NULL;
}
