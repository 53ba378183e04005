// Turns counts back into the records from which llvm-bolt would derive them.
#include "counts/counts.h"
#include "counts/namer.h"

struct recorder {
    const struct hw_counts *counts;
    struct hw_namer namer;
    struct hw_map entry_ids; // the index in `arrived` of a function and an offset
    hw_u64_vec arrived;      // what the records so far bring there
};

static void recorder_free(struct recorder *recorder)
{
    hw_namer_free(&recorder->namer);
    hw_map_free(&recorder->entry_ids);
    hw_vec_free(&recorder->arrived);
}

static uint64_t place_key(struct hw_location place)
{
    return (uint64_t)place.func << 32 | place.offset;
}

static hw_error *add_record(struct recorder *recorder, struct hw_branch_record record)
{
    if (record.count == 0 && record.mispredicts == 0)
        return NULL;
    if (record.to.func != HW_NONE && !hw_branch_is_inner(&record)) {
        uint32_t id = (uint32_t)recorder->arrived.count;
        HW_TRY(hw_map_add(&recorder->entry_ids, place_key(record.to), &id));
        if (id == recorder->arrived.count)
            HW_TRY(hw_vec_push(&recorder->arrived, 0));
        hw_add(&recorder->arrived.at[id], record.count);
    }
    return hw_namer_add_branch(&recorder->namer, record);
}

static hw_error *record_transfers(struct recorder *recorder, const struct hw_func_counts *func)
{
    const struct hw_cfg *cfg = func->cfg;
    HW_EACH_OF (block, cfg->blocks, cfg->block_count) {
        for (uint32_t nth = 0; nth < block->edge_count; nth++) {
            uint32_t edge = block->first_edge + nth;
            struct hw_edge_count count = func->edges[edge];
            if ((count.count | count.mispredicts) == 0 ||
                (cfg->refusal && edge == hw_fall_through_edge(block)))
                continue;
            uint32_t source = nth ? block->last_offset : hw_branch_offset(cfg, block);
            struct hw_location from = {func->func, source},
                               to = {func->func, cfg->blocks[cfg->edges[edge]].offset};
            HW_TRY(add_record(recorder,
                              (struct hw_branch_record){from, to, count.count, count.mispredicts}));
        }
    }
    HW_EACH_OF (call, func->calls, func->call_count)
        HW_TRY(add_record(recorder, (struct hw_branch_record){{func->func, call->offset},
                                                              {call->callee, call->callee_offset},
                                                              call->count,
                                                              call->mispredicts}));
    return NULL;
}

// What no call accounts for came from outside.
static hw_error *record_entry(struct recorder *recorder, struct hw_location entry, uint64_t count)
{
    uint32_t id = count ? hw_map_get(&recorder->entry_ids, place_key(entry)) : HW_NONE;
    uint64_t arrived = id == HW_NONE ? 0 : recorder->arrived.at[id];
    if (count <= arrived)
        return NULL;
    return hw_namer_add_branch(&recorder->namer,
                               (struct hw_branch_record){{HW_NONE}, entry, count - arrived});
}

static hw_error *record_entries(struct recorder *recorder, const struct hw_func_counts *func)
{
    HW_TRY(record_entry(recorder, (struct hw_location){func->func, 0}, func->entered));
    for (uint32_t block = 1; block < func->cfg->block_count; block++) {
        uint64_t count = func->blocks[block].entered;
        hw_add(&count, func->blocks[block].caught);
        HW_TRY(record_entry(
            recorder, (struct hw_location){func->func, func->cfg->blocks[block].offset}, count));
    }
    return NULL;
}

static hw_error *record_samples(struct hw_namer *namer, const struct hw_func_counts *func)
{
    for (uint32_t block = 0, name; block < func->cfg->block_count; block++) {
        if (func->blocks[block].samples == 0)
            continue;
        HW_TRY(hw_namer_enter(namer, func->func, &name));
        HW_TRY(hw_vec_push(&namer->profile->samples,
                           {{name, func->cfg->blocks[block].offset}, func->blocks[block].samples}));
    }
    return NULL;
}

hw_error *hw_counts_to_records(const struct hw_counts *counts, struct hw_profile *profile)
{
    HW_SCOPED(recorder_free) struct recorder recorder = {counts};
    HW_TRY(hw_namer_init(&recorder.namer, counts->cfgs->binary, profile));
    profile->kind = counts->kind;
    if (counts->kind == HW_PROFILE_SAMPLES) {
        HW_EACH (func, &counts->funcs)
            HW_TRY(record_samples(&recorder.namer, func));
    } else {
        HW_EACH (func, &counts->funcs)
            HW_TRY(record_transfers(&recorder, func));
        HW_EACH (func, &counts->funcs)
            HW_TRY(record_entries(&recorder, func));
    }
    return hw_profile_sort(profile);
}
