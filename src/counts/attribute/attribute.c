// The stages of attribution, and the kinds of count that need no CFG: plain samples and memory
// events.
#include "counts/attribute/state.h"

#include "counts/density.h"

static void attribution_free(struct hw_attribution *work)
{
    hw_vec_free(&work->tallies);
    hw_vec_free(&work->tally_ids);
    hw_vec_free(&work->sources);
    hw_vec_free(&work->targets);
    hw_vec_free(&work->arrivals);
}

static struct hw_location locate(const struct hw_attribution *work, uint64_t address)
{
    return hw_locate(work, hw_func_at(work->binary, address), address);
}

static hw_error *attribute_sample(struct hw_attribution *work,
                                  const struct hw_address_count *sample)
{
    struct hw_location location = locate(work, sample->address);
    hw_add(&work->stats->samples, sample->count);
    if (location.func == HW_NONE) {
        hw_add(&work->stats->samples_out_of_range, sample->count);
        return NULL;
    }
    struct hw_tally *tally = hw_tally_of(work, location.func);
    const struct hw_cfg *cfg = work->cfgs->by_func[location.func];
    uint32_t block = cfg ? hw_block_at(cfg, location.offset) : HW_NONE;
    hw_add(&tally->weight, sample->count);
    tally->executed_bytes += block == HW_NONE ? 0 : (double)sample->count * cfg->blocks[block].size;

    return hw_vec_push(&work->offsets->samples,
                       {hw_translate(work, location, hw_bat_target), sample->count});
}

static hw_error *attribute_memory_event(struct hw_attribution *work,
                                        const struct hw_memory_event *event)
{
    struct hw_location code = locate(work, event->ip);
    bool is_wanted =
        hw_section_at(work->binary, event->address) || work->options->keep_foreign_memory;
    if (code.func == HW_NONE || !is_wanted)
        return NULL;
    return hw_vec_push(&work->offsets->accesses,
                       {hw_translate(work, code, hw_bat_target), event->address, event->count});
}

static hw_error *measure_density(struct hw_attribution *work)
{
    HW_SCOPED(hw_vec_free) hw_density_vec funcs = {0};
    HW_EACH (tally, &work->tallies) {
        const struct hw_cfg *cfg = work->cfgs->by_func[tally->func];
        uint32_t size = work->binary->funcs.at[tally->func].size;
        if ((cfg && !cfg->block_count) || tally->weight == 0 || size == 0)
            continue;
        HW_TRY(hw_vec_push(&funcs, {tally->executed_bytes / size, (double)tally->weight}));
    }
    work->stats->density = hw_hot_density(&funcs, work->options->hot_per_million);
    return NULL;
}

static hw_error *attribute_samples(struct hw_attribution *work)
{
    HW_EACH (trace, &work->traces->traces)
        hw_add(&work->stats->unused_traces, trace->count);
    HW_EACH (sample, &work->traces->samples)
        HW_TRY(attribute_sample(work, sample));
    return NULL;
}

hw_error *hw_attribute(struct hw_cfgs *cfgs, const struct hw_bat *bat,
                       const struct hw_traces *traces, const struct hw_attribute_options *options,
                       const struct hw_env *env, struct hw_offset_counts *offsets,
                       struct hw_attribute_stats *stats)
{
    HW_SCOPED(attribution_free)
    struct hw_attribution work = {cfgs->binary, cfgs, bat, traces, options, env, stats, offsets};
    bool of_samples = options->plain_samples || (traces->samples.count && !traces->traces.count);
    offsets->kind = of_samples ? HW_PROFILE_SAMPLES : HW_PROFILE_BRANCHES;
    offsets->is_translated = bat != NULL;
    HW_TRY(hw_find_touched(&work, offsets->kind));
    HW_EACH (event, &traces->memory)
        HW_TRY(attribute_memory_event(&work, event));
    HW_TRY(of_samples ? attribute_samples(&work) : hw_attribute_traces(&work));
    HW_TRY(measure_density(&work));
    hw_stage_done(env, "attribute");
    return NULL;
}
