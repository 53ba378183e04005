// Turns YAML's block numbers into offsets, by the rules with which llvm-bolt reads it.
#include "bolt/import/import.h"
#include "bolt/namer.h"

// Where a block of the file lies in its function.
struct extent {
    uint32_t offset, last_offset;
    bool is_known, takes_entries;
};

// The weight of a function that was left out.
struct misfit {
    uint32_t func;
    uint64_t weight;
};

struct importer {
    struct hw_cfgs *cfgs;
    const struct hw_profile *profile;
    const uint32_t *funcs; // of the binary, by name of the profile
    const struct hw_hashes *hashes;
    struct hw_offset_counts offsets;
    hw_branch_vec entries;
    HW_VEC(struct misfit) misfits;
    uint64_t lost;

    // The function at hand.
    uint32_t func;
    hw_u32_vec order;
    HW_VEC(struct extent) extents; // by the file's block numbers
    hw_branch_vec branches;
};

static void importer_free(struct importer *importer)
{
    hw_offsets_free(&importer->offsets);
    hw_vec_free(&importer->entries);
    hw_vec_free(&importer->misfits);
    hw_vec_free(&importer->order);
    hw_vec_free(&importer->extents);
    hw_vec_free(&importer->branches);
}

static uint64_t weight_of(const struct hw_yaml_func *yaml_func)
{
    uint64_t weight = 0;
    HW_EACH_OF (block, yaml_func->blocks, yaml_func->block_count) {
        hw_add(&weight, block->samples);
        HW_EACH_OF (edge, block->edges, block->edge_count)
            hw_add(&weight, edge->count);
        HW_EACH_OF (call, block->calls, block->call_count)
            hw_add(&weight, call->count);
    }
    return weight;
}

// The hashes of BOLT 17 and older depend on its own build, so the build-id has to vouch instead.
static bool hash_agrees(const struct importer *importer, uint32_t func, uint64_t hash)
{
    if (!importer->profile->has_std_hashes)
        return hash == importer->hashes->by_func[func].function;
    const struct hw_build_id *own = &importer->cfgs->binary->build_id;
    return strcmp(importer->profile->build_id ?: "", hw_build_id_text(own).text) == 0;
}

static const struct hw_bolt_cfg *view_of(const struct importer *importer, uint32_t func)
{
    return importer->hashes->view.by_func[func];
}

static hw_error *locate_by_number(struct importer *importer)
{
    const struct hw_cfg *cfg = &view_of(importer, importer->func)->cfg;
    HW_TRY(hw_number_blocks(importer->cfgs->binary, cfg, importer->profile->dfs_order,
                            &importer->order));
    importer->extents.count = 0;
    HW_EACH (id, &importer->order) {
        const struct hw_block *block = &cfg->blocks[*id];
        HW_TRY(hw_vec_push(&importer->extents, {block->offset, block->last_offset, true,
                                                block->is_entry || block->is_landing_pad}));
    }
    return NULL;
}

// BOLT cuts one function in several ways, depending on what else a profile lists. But a block's
// hash holds the low bits of its offset. Sets `*fits` if each is that of an instruction.
static hw_error *locate_by_hash(struct importer *importer, const struct hw_yaml_func *listed,
                                bool *fits)
{
    const struct hw_cfg *cfg = importer->cfgs->by_func[importer->func];
    uint32_t offset = 0, size = importer->cfgs->binary->funcs.at[importer->func].size;
    *fits =
        listed->cfg_block_count <= size && (!importer->profile->dfs_order || size <= UINT16_MAX);
    importer->extents.count = 0;
    HW_TRY(hw_vec_resize(&importer->extents, *fits ? listed->cfg_block_count : 0));
    HW_EACH_OF (block, listed->blocks, *fits ? listed->block_count : 0) {
        offset = importer->profile->dfs_order ? 0 : offset;
        offset += (uint16_t)(hw_block_hash_fields(block->hash).offset - offset);
        *fits = block->hash && block->id < importer->extents.count && offset < size &&
                hw_bit(cfg->starts, offset);
        if (!*fits)
            break;
        uint32_t last = offset;
        for (uint32_t i = 1; i < block->insn_count && last < size; i++)
            last = (uint32_t)hw_bit_next(cfg->starts, last + 1, size);
        importer->extents.at[block->id] = (struct extent){offset, last, true, true};
    }
    return NULL;
}

// Whether the hashes say that some block is not where its number puts it.
static bool is_renumbered(const struct importer *importer, const struct hw_yaml_func *listed)
{
    HW_EACH_OF (block, listed->blocks, listed->block_count)
        if (block->id < importer->extents.count &&
            hw_block_hash_fields(block->hash).offset !=
                (uint16_t)importer->extents.at[block->id].offset)
            return true;
    return false;
}

static bool starts_blocks(const struct importer *importer)
{
    HW_EACH (extent, &importer->extents)
        if (extent->is_known && hw_block_starting_at(importer->cfgs->by_func[importer->func],
                                                     extent->offset) == HW_NONE)
            return false;
    return true;
}

// Fills `extents`, or clears `*fits`.
static hw_error *locate_blocks(struct importer *importer, const struct hw_yaml_func *listed,
                               bool *fits)
{
    const struct hw_cfg *cfg = &view_of(importer, importer->func)->cfg;
    *fits = cfg->block_count && listed->cfg_block_count &&
            hash_agrees(importer, importer->func, listed->hash);
    if (!*fits)
        return NULL;
    bool has_tables = cfg->table_count || importer->cfgs->by_func[importer->func]->table_count;
    if (listed->cfg_block_count != cfg->block_count)
        return locate_by_hash(importer, listed, fits);
    HW_TRY(locate_by_number(importer));
    if (!has_tables || !is_renumbered(importer, listed))
        return NULL;
    HW_TRY(locate_by_hash(importer, listed, fits)); // a merge of two cuts may have had to guess
    if (!*fits || !starts_blocks(importer))
        HW_TRY(locate_by_number(importer));
    *fits = true;
    return NULL;
}

// The blocks' own counts of entries are in the file, unless BOLT has given up on their function.
static enum hw_branch_kind kind_of_call(const struct importer *importer, uint32_t callee,
                                        uint32_t offset)
{
    return offset && callee != HW_NONE && view_of(importer, callee)->refusal ? HW_BRANCH_TAKEN
                                                                             : HW_BRANCH_DEPARTURE;
}

static hw_error *import_call(struct importer *importer, const struct extent *block,
                             const struct hw_yaml_call *call)
{
    if (call->count == 0 && call->mispredicts == 0)
        return NULL;
    uint32_t callee = call->callee == HW_NONE ? HW_NONE : importer->funcs[call->callee];
    const struct hw_bolt_cfg *bolt = callee == HW_NONE ? NULL : view_of(importer, callee);
    uint32_t to = bolt && call->entry && call->entry <= bolt->entry_count
                      ? bolt->entries[call->entry - 1]
                      : 0;
    uint32_t from = call->offset <= block->last_offset - block->offset
                        ? block->offset + call->offset
                        : INT32_MAX;
    return hw_vec_push(&importer->branches, {from, to, callee, kind_of_call(importer, callee, to),
                                             call->count, call->mispredicts});
}

static hw_error *import_block(struct importer *importer, const struct hw_yaml_block *block)
{
    static const struct extent nowhere = {INT32_MAX, INT32_MAX};
    const struct extent *extents = importer->extents.at,
                        *own = block->id < importer->extents.count ? &extents[block->id] : &nowhere;
    uint32_t func = importer->func;
    if (block->samples)
        HW_TRY(hw_vec_push(&importer->offsets.samples, {{func, own->offset}, block->samples}));
    if (block->entered && own->offset && own->takes_entries && !view_of(importer, func)->refusal)
        HW_TRY(hw_vec_push(&importer->entries,
                           {0, own->offset, func, HW_BRANCH_TAKEN, block->entered}));
    HW_EACH_OF (edge, block->edges, block->edge_count) {
        bool is_known = edge->target < importer->extents.count && extents[edge->target].is_known;
        if (edge->count || edge->mispredicts)
            HW_TRY(
                hw_vec_push(&importer->branches,
                            {own->last_offset, is_known ? extents[edge->target].offset : INT32_MAX,
                             func, HW_BRANCH_EDGE, edge->count, edge->mispredicts}));
    }
    HW_EACH_OF (call, block->calls, block->call_count)
        HW_TRY(import_call(importer, own, call));
    return NULL;
}

static hw_error *import_func(struct importer *importer, const struct hw_yaml_func *listed)
{
    uint32_t func = importer->func = importer->funcs[listed->func];
    if (func == HW_NONE) {
        hw_add(&importer->lost, weight_of(listed));
        return NULL;
    }
    uint64_t entered = importer->profile->kind == HW_PROFILE_SAMPLES ? 0 : listed->entered;
    HW_TRY(hw_vec_push(&importer->entries, {0, 0, func, HW_BRANCH_TAKEN, entered}));
    bool fits;
    HW_TRY(locate_blocks(importer, listed, &fits));
    if (!fits)
        return hw_vec_push(&importer->misfits, {func, weight_of(listed)});
    HW_EACH_OF (block, listed->blocks, listed->block_count)
        HW_TRY(import_block(importer, block));
    return hw_offsets_add_run(&importer->offsets, func, &importer->branches);
}

static hw_error *import_all(struct importer *importer)
{
    HW_TRY(
        hw_import_records(importer->profile, importer->funcs, &importer->offsets, &importer->lost));
    HW_EACH (run, &importer->offsets.runs)
        HW_EACH_OF (branch, (struct hw_branch_count *)run->at, run->count)
            branch->kind = kind_of_call(importer, branch->to_func, branch->to);
    HW_EACH (listed, &importer->profile->yaml_funcs)
        HW_TRY(import_func(importer, listed));
    return hw_offsets_add_run(&importer->offsets, HW_NONE, &importer->entries);
}

// YAML does not say at which entry point an indirect jump arrived. If the callee's start was not
// entered that often, it is the first one that was.
static void guess_indirect_entries(const struct hw_counts *counts,
                                   const struct hw_func_counts *caller)
{
    HW_EACH_OF (call, caller->calls, caller->call_count) {
        const struct hw_func_counts *callee = hw_counts_of(counts, call->callee);
        if (!callee || call->callee_offset || callee->entered >= call->count)
            continue;
        const struct hw_site *site = hw_site_at(caller->cfg, call->offset);
        for (uint32_t id = callee->cfg->block_count; !(site && site->target) && id-- > 1;)
            if (callee->blocks[id].entered >= call->count)
                call->callee_offset = callee->cfg->blocks[id].offset;
    }
}

// Adds what counts by offset cannot say.
static void complete(const struct importer *importer, struct hw_counts *counts)
{
    counts->lost_weight = importer->lost;
    HW_EACH (misfit, &importer->misfits) {
        hw_add(&hw_counts_of(counts, misfit->func)->weight, misfit->weight);
        hw_add(&hw_counts_of(counts, misfit->func)->misfit, misfit->weight);
    }
    HW_EACH (func, &counts->funcs) {
        func->entered_from_outside = 0;
        guess_indirect_entries(counts, func);
    }
    HW_EACH (listed, &importer->profile->yaml_funcs)
        if (importer->funcs[listed->func] != HW_NONE)
            hw_add(&hw_counts_of(counts, importer->funcs[listed->func])->entered_from_outside,
                   listed->entered_from_outside);
    hw_restore_omissions(counts, &importer->hashes->view, true);
}

hw_error *hw_counts_from_paired_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                     const struct hw_profile *profile, const uint32_t *funcs,
                                     struct hw_hashes *hashes, const struct hw_env *env)
{
    HW_SCOPED(importer_free) struct importer importer = {cfgs, profile, funcs, hashes};
    HW_SCOPED(hw_vec_free) hw_u32_vec named = {0}, listed = {0};
    HW_EACH_OF (func, funcs, profile->funcs.items.count)
        if (*func != HW_NONE)
            HW_TRY(hw_vec_push(&named, *func));
    HW_EACH (func, &profile->yaml_funcs)
        if (funcs[func->func] != HW_NONE && func->cfg_block_count)
            HW_TRY(hw_vec_push(&listed, funcs[func->func]));
    HW_TRY(hw_cfgs_build(cfgs, named.at, named.count, env));
    HW_TRY(hw_bolt_view_add(&hashes->view, cfgs, NULL, 0, env));
    HW_TRY(hw_hashes_compute(hashes, cfgs, listed.at, listed.count, env));
    HW_TRY(import_all(&importer));
    HW_TRY(hw_counts_from_offsets(counts, cfgs, &importer.offsets, env));
    complete(&importer, counts);
    return NULL;
}

hw_error *hw_counts_from_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                              const struct hw_profile *profile, const struct hw_env *env)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_SCOPED(hw_hashes_free) struct hw_hashes hashes = {.dfs_order = profile->dfs_order};
    HW_TRY(hw_find_named_funcs(cfgs->binary, profile, &funcs));
    return hw_counts_from_paired_yaml(counts, cfgs, profile, funcs.at, &hashes, env);
}
