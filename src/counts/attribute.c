// The stages of attribution, and the kinds of count that need no CFG: plain samples and memory
// events.
#include "counts/attribution.h"

#include "counts/density.h"

static void attribution_free(struct hw_attribution *work)
{
    hw_namer_free(&work->namer);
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
    struct hw_location place = locate(work, sample->address);
    hw_add(&work->stats->samples, sample->count);
    if (place.func == HW_NONE) {
        hw_add(&work->stats->samples_out_of_range, sample->count);
        return NULL;
    }
    struct hw_tally *tally = hw_tally_of(work, place.func);
    const struct hw_cfg *cfg = work->cfgs->by_func[place.func];
    uint32_t block = cfg ? hw_block_at(cfg, place.offset) : HW_NONE;
    hw_add(&tally->weight, sample->count);
    tally->executed_bytes += block == HW_NONE ? 0 : (double)sample->count * cfg->blocks[block].size;

    place = hw_translate(work, place, hw_bat_target);
    HW_TRY(hw_namer_enter(&work->namer, place.func, &place.func));
    return hw_vec_push(&work->namer.profile->samples, {place, sample->count});
}

// Data is named by the symbol that holds it, if one does.
static hw_error *locate_data(struct hw_attribution *work, uint64_t address,
                             struct hw_location *place)
{
    const struct hw_symbol *symbol = hw_symbol_before(work->binary, address);
    *place = (struct hw_location){HW_NONE, address};
    // A marker without a size, such as __bss_start, may come before a variable at its address.
    while (symbol && symbol->size == 0 && symbol != hw_vec_last(&work->binary->symbols) &&
           symbol[1].address == symbol->address)
        symbol++;
    if (!symbol || address - symbol->address >= HW_MAX(symbol->size, 1))
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    hw_put_symbol_name(&name, symbol);
    HW_TRY(hw_buf_check(&name));
    place->offset = address - symbol->address;
    return hw_strings_add(&work->namer.profile->funcs, name.data, name.size, &place->func);
}

static hw_error *attribute_memory_event(struct hw_attribution *work,
                                        const struct hw_memory_event *event)
{
    struct hw_memory_record record = {.code = locate(work, event->ip), .count = event->count};
    bool is_wanted =
        hw_section_at(work->binary, event->address) || work->options->keep_foreign_memory;
    if (record.code.func == HW_NONE || !is_wanted)
        return NULL;
    record.code = hw_translate(work, record.code, hw_bat_target);
    HW_TRY(hw_namer_enter(&work->namer, record.code.func, &record.code.func));
    HW_TRY(locate_data(work, event->address, &record.data));
    return hw_vec_push(&work->namer.profile->memory, record);
}

static hw_error *measure_density(struct hw_attribution *work)
{
    HW_SCOPED(hw_vec_free) hw_density_vec funcs = {0};
    HW_EACH (tally, &work->tallies) {
        const struct hw_cfg *cfg = work->cfgs->by_func[tally->func];
        uint32_t size = work->binary->funcs.at[tally->func].size;
        if ((cfg && !cfg->is_simple) || tally->weight == 0 || size == 0)
            continue;
        HW_TRY(hw_vec_push(&funcs, {tally->executed_bytes / size, (double)tally->weight}));
    }
    work->stats->density = hw_hot_density(&funcs, work->options->hot_per_million);
    return NULL;
}

static hw_error *attribute_samples(struct hw_attribution *work)
{
    uint32_t id;
    HW_EACH (event, &work->traces->events.items)
        HW_TRY(hw_strings_add(&work->namer.profile->events, event->text, event->size, &id));
    HW_EACH (trace, &work->traces->traces)
        hw_add(&work->stats->unused_traces, trace->count);
    HW_EACH (sample, &work->traces->samples)
        HW_TRY(attribute_sample(work, sample));
    return NULL;
}

hw_error *hw_attribute(struct hw_cfgs *cfgs, const struct hw_bat *bat,
                       const struct hw_traces *traces, const struct hw_attribute_options *options,
                       const struct hw_env *env, struct hw_profile *profile,
                       struct hw_attribute_stats *stats)
{
    HW_SCOPED(attribution_free)
    struct hw_attribution work = {cfgs->binary, cfgs, bat, traces, options, env, stats};
    bool of_samples = options->plain_samples || (traces->samples.count && !traces->traces.count);
    profile->kind = of_samples ? HW_PROFILE_SAMPLES : HW_PROFILE_BRANCHES;
    profile->is_translated = bat != NULL;
    HW_TRY(hw_namer_init(&work.namer, cfgs->binary, profile));
    HW_TRY(hw_find_touched(&work, profile->kind));
    HW_EACH (event, &traces->memory)
        HW_TRY(attribute_memory_event(&work, event));
    HW_TRY(of_samples ? attribute_samples(&work) : hw_attribute_traces(&work));
    HW_TRY(measure_density(&work));
    hw_stage_done(env, "attribute");
    HW_TRY(hw_profile_sort(profile));
    hw_stage_done(env, "sort the records");
    return NULL;
}
