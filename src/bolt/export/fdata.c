// Names counts by offset, and keeps of their fall-throughs those between BOLT's blocks.
#include "bolt/counts.h"
#include "bolt/namer.h"

struct exporter {
    const struct hw_cfgs *cfgs;
    struct hw_namer namer;
    struct hw_bolt_view view;
    hw_u64_vec disowns_padding; // a set of functions
};

static void exporter_free(struct exporter *exporter)
{
    hw_namer_free(&exporter->namer);
    hw_bolt_view_free(&exporter->view);
    hw_vec_free(&exporter->disowns_padding);
}

static hw_error *make_view(struct exporter *exporter, const struct hw_offset_counts *offsets,
                           const struct hw_env *env)
{
    const struct hw_binary *binary = exporter->cfgs->binary;
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_TRY(hw_vec_reserve(&funcs, 1)); // NULL would stand for all
    HW_EACH (run, &offsets->runs)
        if (run->func != HW_NONE && !run->is_translated)
            HW_TRY(hw_vec_push(&funcs, run->func));
    HW_EACH_OF (sample, offsets->samples.at, offsets->is_translated ? 0 : offsets->samples.count)
        HW_TRY(hw_vec_push(&funcs, sample->at.func));
    HW_TRY(hw_bolt_view_add(&exporter->view, exporter->cfgs, funcs.at, funcs.count, env));
    HW_TRY(hw_vec_resize(&exporter->disowns_padding, hw_bit_words(binary->funcs.count)));
    HW_EACH (func, &funcs)
        if (exporter->view.by_func[*func]->max_size < binary->funcs.at[*func].max_size)
            hw_bit_set(exporter->disowns_padding.at, *func);
    return NULL;
}

static struct hw_location locate(const struct exporter *exporter, uint32_t func, uint64_t offset)
{
    bool is_outside = func == HW_NONE || (hw_bit(exporter->disowns_padding.at, func) &&
                                          offset >= exporter->view.by_func[func]->max_size);
    return is_outside ? (struct hw_location){HW_NONE} : (struct hw_location){func, offset};
}

static bool is_listed(const struct hw_bolt_cfg *bolt, const struct hw_branch_count *branch)
{
    if (branch->kind == HW_BRANCH_PAST_TABLE && bolt->cfg.table_count == 0)
        return false; // to BOLT, that range was no path
    if (branch->kind != HW_BRANCH_FALL_THROUGH && branch->kind != HW_BRANCH_PAST_TABLE)
        return branch->kind != HW_BRANCH_RECURSIVE_RETURN;
    if (bolt->refusal || bolt->is_true)
        return !bolt->refusal;
    uint32_t to = hw_block_starting_at(&bolt->cfg, branch->to);
    return to != HW_NONE && hw_edge_between(&bolt->cfg, to - 1, to) != HW_NONE;
}

// Where BOLT cuts a true block in two, all that runs through the block falls through.
static hw_error *export_cuts(struct exporter *exporter, const struct hw_branch_run *run,
                             const struct hw_cfg *bolt)
{
    const struct hw_cfg *truth = exporter->cfgs->by_func[run->func];
    for (uint32_t id = 1; id < bolt->block_count; id++) {
        const struct hw_block *block = &truth->blocks[hw_block_at(truth, bolt->blocks[id].offset)];
        if (block->offset == bolt->blocks[id].offset || bolt->blocks[id - 1].exit != HW_EXIT_FALL)
            continue;
        uint64_t in = 0, out = 0;
        HW_EACH (branch, run) {
            hw_add(&in,
                   branch->to_func == run->func && branch->to == block->offset ? branch->count : 0);
            hw_add(&out, branch->from == block->last_offset &&
                                 (branch->kind != HW_BRANCH_TAKEN || block->exit != HW_EXIT_FALL)
                             ? branch->count
                             : 0);
        }
        if (in || out)
            HW_TRY(hw_namer_add_branch(
                &exporter->namer,
                (struct hw_branch_record){{run->func, bolt->blocks[id - 1].last_offset},
                                          {run->func, bolt->blocks[id].offset},
                                          in ?: out}));
    }
    return NULL;
}

static hw_error *export_run(struct exporter *exporter, const struct hw_branch_run *run)
{
    const struct hw_bolt_cfg *bolt =
        run->func == HW_NONE || run->is_translated ? NULL : exporter->view.by_func[run->func];
    HW_EACH (branch, run) {
        struct hw_branch_record record = {locate(exporter, run->func, branch->from),
                                          locate(exporter, branch->to_func, branch->to),
                                          branch->count, branch->mispredicts};
        if ((!bolt || is_listed(bolt, branch)) &&
            (record.from.func != HW_NONE || record.to.func != HW_NONE))
            HW_TRY(hw_namer_add_branch(&exporter->namer, record));
    }
    bool may_cut =
        bolt && !bolt->is_true && !bolt->refusal && exporter->cfgs->by_func[run->func]->block_count;
    return may_cut ? export_cuts(exporter, run, &bolt->cfg) : NULL;
}

// Data is named by the symbol that holds it, if one does.
static hw_error *locate_data(struct hw_namer *namer, uint64_t address, struct hw_location *location)
{
    const struct hw_symbol *symbol = hw_symbol_before(namer->binary, address);
    *location = (struct hw_location){HW_NONE, address};
    // A marker without a size, such as __bss_start, may come before a variable at its address.
    while (symbol && symbol->size == 0 && symbol != hw_vec_last(&namer->binary->symbols) &&
           symbol[1].address == symbol->address)
        symbol++;
    if (!symbol || address - symbol->address >= HW_MAX(symbol->size, 1))
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    hw_put_symbol_name(&name, symbol);
    HW_TRY(hw_buf_check(&name));
    location->offset = address - symbol->address;
    return hw_strings_add(&namer->profile->funcs, name.data, name.size, &location->func);
}

hw_error *hw_offsets_to_fdata(const struct hw_offset_counts *offsets, const struct hw_cfgs *cfgs,
                              const struct hw_env *env, struct hw_profile *profile)
{
    HW_SCOPED(exporter_free) struct exporter exporter = {cfgs};
    struct hw_namer *namer = &exporter.namer;
    profile->kind = offsets->kind;
    profile->is_translated = offsets->is_translated;
    HW_TRY(hw_namer_init(namer, cfgs->binary, profile));
    HW_TRY(make_view(&exporter, offsets, env));
    hw_stage_done(env, "project BOLT's blocks");

    size_t branch_count = 0;
    HW_EACH (run, &offsets->runs)
        branch_count += run->count;
    HW_TRY(hw_vec_reserve(&profile->branches, branch_count + offsets->runs.count));
    HW_EACH (run, &offsets->runs)
        HW_TRY(export_run(&exporter, run));
    HW_EACH (sample, &offsets->samples) {
        struct hw_location at = locate(&exporter, sample->at.func, sample->at.offset);
        HW_TRY(hw_namer_enter(namer, at.func, &at.func));
        if (at.func != HW_NONE)
            HW_TRY(hw_vec_push(&profile->samples, {at, sample->count}));
    }
    HW_EACH (access, &offsets->accesses) {
        struct hw_memory_record record = {access->code, .count = access->count};
        HW_TRY(hw_namer_enter(namer, access->code.func, &record.code.func));
        HW_TRY(locate_data(namer, access->address, &record.data));
        HW_TRY(hw_vec_push(&profile->memory, record));
    }
    HW_TRY(hw_profile_sort(profile));
    hw_stage_done(env, "sort the records");
    return NULL;
}

hw_error *hw_counts_to_fdata(const struct hw_counts *counts, const struct hw_env *env,
                             struct hw_profile *profile)
{
    HW_SCOPED(hw_offsets_free) struct hw_offset_counts offsets = {0};
    HW_TRY(hw_counts_to_offsets(counts, &offsets));
    HW_EACH (func, &counts->funcs) // one that is only called is in BOLT's set too
        HW_TRY(hw_vec_push(&offsets.runs, {func->func}));
    return hw_offsets_to_fdata(&offsets, counts->cfgs, env, profile);
}
