#include "trace/perf/recording.h"

#include "base/remedy.h"

void hw_recording_free(struct hw_recording *recording)
{
    hw_events_free(&recording->events);
    hw_objects_free(&recording->objects);
    hw_spaces_free(&recording->spaces);
    hw_aggregate_free(&recording->aggregate);
    hw_arena_free(&recording->arena);
    *recording = (struct hw_recording){0};
}

static int by_falling_hits(const void *a, const void *b)
{
    const struct hw_share *x = a, *y = b;
    return x->hits != y->hits ? HW_COMPARE(y->hits, x->hits) : HW_COMPARE(x->object, y->object);
}

void hw_shares_sort(hw_share_vec *shares)
{
    hw_sort_with(shares, by_falling_hits);
}

hw_error *hw_recording_shares(const struct hw_recording *recording, hw_share_vec *shares)
{
    const struct hw_aggregate *aggregate = &recording->aggregate;
    HW_SCOPED(hw_vec_free) hw_u64_vec hits = {0};
    HW_TRY(hw_vec_resize(&hits, recording->objects.all.count));
    bool by_branches = aggregate->traces.wide.traces.count > 0;
    HW_EACH_COUNT (item, by_branches ? &aggregate->traces : &aggregate->samples) {
        uint64_t flat = by_branches ? item->target : item->source;
        const struct hw_slice *slice = hw_slice_at(&recording->objects.slices, flat);
        if (slice)
            hits.at[slice->object] += item->count;
    }
    for (size_t i = 0; i < hits.count; i++)
        if (hits.at[i])
            HW_TRY(hw_vec_push(shares, {&recording->objects.all.at[i], hits.at[i]}));
    hw_shares_sort(shares);
    return NULL;
}

const char *hw_aux_name(enum hw_aux_kind kind)
{
    static const char *const names[] = {
        [HW_AUX_INTEL_PT] = "Intel PT",
        [HW_AUX_INTEL_BTS] = "Intel BTS",
        [HW_AUX_CORESIGHT] = "Arm ETM",
        [HW_AUX_ARM_SPE] = "Arm SPE",
    };
    return kind && kind < HW_COUNT(names) ? names[kind] : "hardware";
}

static hw_error *check_pid(const struct hw_recording *recording)
{
    uint64_t pid = recording->options.pid;
    if (pid == 0 || hw_map_get(&recording->spaces.by_pid, pid) != HW_NONE)
        return NULL;
    return hw_suggest(HW_REMEDY_INSPECT,
                      hw_fail(HW_ERR_MISMATCH, "%s has no process %" PRIu64, recording->name, pid));
}

static hw_error *check_undecoded(const struct hw_recording *recording, const struct hw_env *env)
{
    if (recording->totals.aux_bytes == 0 || recording->aux_kind == HW_AUX_ARM_SPE)
        return NULL;
    static const char message[] = "%s: its %s trace is not used unless perf decodes it";
    if (recording->totals.samples == 0)
        return hw_suggest(HW_REMEDY_ITRACE, hw_fail(HW_ERR_UNSUPPORTED, message, recording->name,
                                                    hw_aux_name(recording->aux_kind)));
    hw_warn(env, message, recording->name, hw_aux_name(recording->aux_kind));
    hw_hint(env, HW_REMEDY_ITRACE);
    return NULL;
}

hw_error *hw_recording_check(const struct hw_recording *recording, const struct hw_env *env)
{
    HW_TRY(check_pid(recording));
    return check_undecoded(recording, env);
}
