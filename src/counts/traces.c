// Attributes traces function by function, on all threads, and gathers the records.
#include "counts/attribution.h"

struct crew {
    struct hw_attribution *work;
    struct hw_attribution_worker *workers;
    size_t count;
};

static void crew_free(struct crew *crew)
{
    HW_EACH_OF (worker, crew->workers, crew->count) {
        hw_vec_free(&worker->records);
        hw_vec_free(&worker->fall_throughs);
        hw_vec_free(&worker->named);
    }
    free(crew->workers);
}

static hw_error *start_crew(struct crew *crew)
{
    const struct hw_attribution *work = crew->work;
    crew->workers = HW_NEED(hw_new_workers(work->env, sizeof *crew->workers));
    crew->count = hw_thread_count(work->env);
    HW_EACH_OF (worker, crew->workers, crew->count) {
        HW_TRY(hw_vec_resize(&worker->named, hw_bit_words(work->binary->funcs.count)));
        HW_TRY(hw_vec_reserve(&worker->records, work->traces->traces.count * 3 / 2 / crew->count));
    }
    return NULL;
}

static size_t first_departure(const struct hw_attribution *work, size_t tally)
{
    return tally < work->tallies.count ? work->tallies.at[tally].first_departure
                                       : work->traces->traces.count;
}

// Notes the names in the worker's records from `first` on, and returns their weight.
static uint64_t survey(struct hw_attribution_worker *worker, size_t first)
{
    uint64_t weight = 0;
    HW_EACH_OF (record, worker->records.at + first, worker->records.count - first) {
        if (record->to.func != HW_NONE)
            hw_bit_set(worker->named.at, record->to.func);
        if (record->from.func != HW_NONE) {
            hw_bit_set(worker->named.at, record->from.func);
            hw_add(&weight, record->count);
        }
    }
    return weight;
}

// Takes the ranges in a function, and the branches from there up to the next function.
static hw_error *attribute_func(void *context, size_t index, unsigned worker_id)
{
    const struct crew *crew = context;
    const struct hw_attribution *work = crew->work;
    struct hw_attribution_worker *worker = &crew->workers[worker_id];
    struct hw_tally *tally = &work->tallies.at[index];
    size_t first = worker->records.count;
    HW_TRY(hw_attribute_ranges(work, worker, tally));
    HW_TRY(hw_attribute_branches(work, worker, tally->first_departure,
                                 first_departure(work, index + 1)));
    tally->weight = survey(worker, first);
    // While they are in the cache, this saves hw_profile_sort() most of its work.
    return hw_sort_array_by(worker->records.at + first, worker->records.count - first, from.offset);
}

// In address order, so that their numbers do not depend on which thread met them first.
static hw_error *enter_names(const struct crew *crew)
{
    HW_EACH (tally, &crew->work->tallies) {
        bool is_named = false;
        HW_EACH_OF (worker, crew->workers, crew->count)
            is_named |= hw_bit(worker->named.at, tally->func);
        if (is_named)
            HW_TRY(hw_namer_enter(&crew->work->namer, tally->func, &(uint32_t){0}));
    }
    return NULL;
}

static hw_error *gather(const struct crew *crew)
{
    struct hw_attribution *work = crew->work;
    size_t record_count = 0;
    HW_EACH_OF (worker, crew->workers, crew->count)
        record_count += worker->records.count;
    HW_TRY(hw_vec_reserve(&work->namer.profile->branches, record_count));
    HW_EACH_OF (worker, crew->workers, crew->count) {
        hw_add(&work->stats->ranges, worker->stats.ranges);
        hw_add(&work->stats->mismatching, worker->stats.mismatching);
        hw_add(&work->stats->out_of_range, worker->stats.out_of_range);
        HW_EACH (record, &worker->records)
            HW_TRY(hw_namer_add_branch(&work->namer, *record));
    }
    return NULL;
}

// The records of a moved fragment are its origin's.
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

    HW_SCOPED(crew_free) struct crew crew = {work};
    HW_TRY(start_crew(&crew));
    HW_TRY(hw_attribute_branches(work, crew.workers, 0, first_departure(work, 0)));
    survey(crew.workers, 0);
    HW_TRY(hw_parallel_for_many(work->env, work->tallies.count, attribute_func, &crew));
    pass_weights_to_origins(work);
    HW_TRY(enter_names(&crew));
    return gather(&crew);
}
