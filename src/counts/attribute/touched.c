// Finds the functions that the traces touch, builds their CFGs, and sorts the traces by the
// function that they lead into.
#include "counts/attribute/state.h"

enum { TRACES_AT_A_TIME = 4096 };

static hw_error *find_owners(void *context, size_t chunk, HW_UNUSED unsigned worker)
{
    struct hw_attribution *work = context;
    size_t end = HW_MIN((chunk + 1) * TRACES_AT_A_TIME, work->sources.count);
    for (size_t i = chunk * TRACES_AT_A_TIME; i < end; i++) {
        work->sources.at[i] = hw_func_at(work->binary, work->traces->traces.at[i].source);
        work->targets.at[i] = hw_func_at(work->binary, work->traces->traces.at[i].target);
    }
    return NULL;
}

static void touch(uint64_t *touched, uint32_t func)
{
    if (func != HW_NONE)
        hw_bit_set(touched, func);
}

static hw_error *touch_by_traces(struct hw_attribution *work, uint64_t *touched)
{
    size_t count = work->traces->traces.count;
    HW_TRY(hw_vec_resize(&work->sources, count));
    HW_TRY(hw_vec_resize(&work->targets, count));
    HW_TRY(hw_parallel_for(work->env, count / TRACES_AT_A_TIME + 1, find_owners, work));
    for (size_t i = 0; i < count; i++) {
        touch(touched, work->sources.at[i]);
        touch(touched, work->targets.at[i]);
    }
    HW_EACH (event, &work->traces->memory)
        touch(touched, hw_func_at(work->binary, event->ip));
    return NULL;
}

static hw_error *find_origin(const struct hw_attribution *work, uint32_t func, uint32_t *origin)
{
    const struct hw_bat_fragment *fragment =
        hw_bat_fragment_of(work->bat, &work->binary->funcs.at[func]);
    *origin = func;
    if (!fragment || fragment->parent == HW_NONE)
        return NULL;
    uint64_t address = work->bat->fragments.at[fragment->parent].address;
    *origin = hw_func_at(work->binary, address);
    if (*origin == HW_NONE)
        return hw_fail(HW_ERR_FORMAT,
                       "%s: " HW_BAT_SECTION " lists a function at 0x%" PRIx64
                       ", where there is none",
                       work->binary->path, address);
    return NULL;
}

static hw_error *start_tallies(struct hw_attribution *work, uint64_t *touched)
{
    size_t count = work->binary->funcs.count;
    uint32_t origin;
    for (uint32_t id = 0; work->bat && (id = (uint32_t)hw_bit_next(touched, id, count)) < count;
         id++) {
        HW_TRY(find_origin(work, id, &origin));
        touch(touched, origin);
    }
    HW_TRY(hw_vec_resize(&work->tally_ids, count));
    for (uint32_t id = 0; (id = (uint32_t)hw_bit_next(touched, id, count)) < count; id++) {
        const struct hw_func *func = &work->binary->funcs.at[id];
        HW_TRY(find_origin(work, id, &origin));
        work->tally_ids.at[id] = (uint32_t)work->tallies.count;
        HW_TRY(hw_vec_push(&work->tallies, {func->address, id, func->max_size, origin,
                                            hw_bat_fragment_of(work->bat, func)}));
    }
    return NULL;
}

// A function that the BAT lists needs no CFG.
static hw_error *build_cfgs(struct hw_attribution *work)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec unmoved = {0};
    HW_EACH (tally, &work->tallies)
        if (!tally->fragment)
            HW_TRY(hw_vec_push(&unmoved, tally->func));
    return hw_cfgs_build(work->cfgs, unmoved.at, unmoved.count, work->env);
}

static hw_error *group_arrivals(struct hw_attribution *work)
{
    HW_EACH (target, &work->targets)
        if (*target != HW_NONE)
            hw_tally_of(work, *target)->first_arrival++;
    uint32_t total = 0;
    HW_EACH (tally, &work->tallies) {
        total += tally->first_arrival;
        tally->first_arrival = total - tally->first_arrival;
    }
    HW_TRY(hw_vec_resize(&work->arrivals, total));
    for (uint32_t i = 0; i < work->targets.count; i++) {
        struct hw_tally *tally =
            work->targets.at[i] == HW_NONE ? NULL : hw_tally_of(work, work->targets.at[i]);
        if (tally)
            work->arrivals.at[tally->first_arrival + tally->arrival_count++] = i;
    }
    return NULL;
}

static void group_departures(struct hw_attribution *work)
{
    const struct hw_trace *traces = work->traces->traces.at;
    uint32_t next = 0;
    HW_EACH (tally, &work->tallies) {
        while (next < work->sources.count && traces[next].source < tally->address)
            next++;
        tally->first_departure = next;
    }
}

hw_error *hw_find_touched(struct hw_attribution *work, enum hw_profile_kind kind)
{
    HW_AUTO(free)
    uint64_t *touched = HW_NEED(calloc(hw_bit_words(work->binary->funcs.count), sizeof *touched));
    if (kind == HW_PROFILE_BRANCHES)
        HW_TRY(touch_by_traces(work, touched));
    else
        HW_EACH (sample, &work->traces->samples)
            touch(touched, hw_func_at(work->binary, sample->address));
    HW_TRY(start_tallies(work, touched));
    HW_TRY(group_arrivals(work));
    group_departures(work);
    hw_stage_done(work->env, "find the sampled functions");
    return build_cfgs(work);
}
