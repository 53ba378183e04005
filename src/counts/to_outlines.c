// Describes counts block by block, as perf2bolt does in its YAML.
#include "counts/outliner.h"

// What the threads share.
struct description {
    const struct hw_counts *counts;
    const struct hw_env *env;
    struct hw_namer namer;
    struct hw_hashes hashes;
    hw_u32_vec funcs; // of the binary: those that have not been moved, one for each YAML function
    struct describer *describers;
};

struct describer {
    const struct description *shared;
    struct hw_outliner outliner;
    hw_u32_vec order, ids; // the current function's blocks by id, and their ids by block
} HW_OWN_CACHE_LINES;

static void description_free(struct description *description)
{
    HW_EACH_OF (describer, description->describers,
                description->describers ? hw_thread_count(description->env) : 0) {
        hw_outliner_free(&describer->outliner);
        hw_vec_free(&describer->order);
        hw_vec_free(&describer->ids);
    }
    free(description->describers);
    hw_namer_free(&description->namer);
    hw_hashes_free(&description->hashes);
    hw_vec_free(&description->funcs);
}

// A block that the depth-first walk does not reach has no id.
static hw_error *number_blocks(struct describer *describer, const struct hw_cfg *cfg)
{
    bool is_dfs = describer->shared->hashes.dfs_order;
    HW_TRY(hw_vec_resize(&describer->ids, cfg->block_count));
    for (uint32_t block = 0; block < cfg->block_count; block++)
        describer->ids.at[block] = is_dfs ? HW_NONE : block;
    if (!is_dfs)
        return NULL;
    uint32_t count;
    HW_TRY(hw_vec_resize(&describer->order, cfg->block_count));
    HW_TRY(hw_cfg_dfs_order(cfg, describer->order.at, &count));
    for (uint32_t id = 0; id < count; id++)
        describer->ids.at[describer->order.at[id]] = id;
    return NULL;
}

// In BOLT's YAML, a jump to the start of its own function counts as an entry and not as an edge.
static struct hw_edge_count listed_count(const struct hw_func_counts *func, uint32_t edge)
{
    return func->cfg->edges[edge] == 0 ? (struct hw_edge_count){0} : func->edges[edge];
}

static hw_error *draft_blocks(struct describer *describer, const struct hw_func_counts *func)
{
    const struct hw_cfg *cfg = func->cfg;
    struct hw_outliner *outliner = &describer->outliner;
    bool has_edges = describer->shared->counts->kind != HW_PROFILE_SAMPLES;
    HW_TRY(hw_vec_resize(&outliner->blocks, cfg->block_count));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        struct hw_block_draft *draft = &outliner->blocks.at[i];
        draft->offset = block->offset;
        draft->block = (struct hw_yaml_block){
            .id = describer->ids.at[i],
            .insn_count = block->insn_count,
            .hash = describer->shared->hashes.by_func[func->func].blocks[i],
            .entered = func->blocks[i].entered,
            .samples = func->blocks[i].samples,
        };
        draft->is_listed |= (block->is_entry && has_edges) || draft->block.samples;
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++)
            if (listed_count(func, edge).count)
                draft->is_listed = outliner->blocks.at[cfg->edges[edge]].is_listed = true;
    }
    return NULL;
}

static hw_error *draft_edges(struct describer *describer, const struct hw_func_counts *func)
{
    const struct hw_cfg *cfg = func->cfg;
    struct hw_outliner *outliner = &describer->outliner;
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        struct hw_block_draft *draft = &outliner->blocks.at[i];
        draft->is_listed &= draft->block.id != HW_NONE;
        if (!draft->is_listed || describer->shared->counts->kind == HW_PROFILE_SAMPLES)
            continue;
        uint32_t first = cfg->blocks[i].first_edge, count = cfg->blocks[i].edge_count;
        draft->block.edges = HW_NEED(hw_arena_new(&outliner->arena, struct hw_yaml_edge, count));
        for (uint32_t edge = first; edge < first + count; edge++) {
            struct hw_edge_count taken = listed_count(func, edge);
            draft->block.edges[draft->block.edge_count++] = (struct hw_yaml_edge){
                describer->ids.at[cfg->edges[edge]], taken.count, taken.mispredicts};
        }
    }
    return NULL;
}

// A transfer that stays in its function, such as a computed goto, is no call to YAML.
static bool is_listed_call(const struct hw_func_counts *func, const struct hw_call_count *call)
{
    return call->count && !(call->callee == func->func && call->callee_offset);
}

static int compare_targets(const void *left, const void *right, void *profile)
{
    const struct hw_yaml_call *a = &((const struct hw_call_draft *)left)->call,
                              *b = &((const struct hw_call_draft *)right)->call;
    int order = strcmp(a->callee == HW_NONE ? "" : hw_profile_name(profile, a->callee),
                       b->callee == HW_NONE ? "" : hw_profile_name(profile, b->callee));
    return order ? order : HW_COMPARE(a->count, b->count);
}

static hw_error *draft_call(struct describer *describer, const struct hw_func_counts *func,
                            const struct hw_call_count *call)
{
    struct hw_outliner *outliner = &describer->outliner;
    const struct hw_site *site = hw_site_at(func->cfg, call->offset);
    uint32_t id = site ? site->block : hw_block_at(func->cfg, call->offset);
    const struct hw_block *block = &func->cfg->blocks[id];
    bool is_direct = site && site->target;
    bool is_conditional =
        block->exit == HW_EXIT_BRANCH_TAIL_CALL && call->offset == block->last_offset;
    struct hw_yaml_call item = {
        .offset = call->offset - block->offset,
        .callee = hw_namer_index(&describer->shared->namer, call->callee),
        .entry = is_direct && call->callee_offset
                     ? hw_outliner_entry(outliner, describer->shared->counts->cfgs, call->callee,
                                         call->callee_offset)
                     : 0,
        .count = call->count,
        .mispredicts = is_direct && !is_conditional ? 0 : call->mispredicts,
    };
    outliner->blocks.at[id].is_listed = true;
    return hw_vec_push(&outliner->calls, {item, id});
}

static hw_error *draft_calls(struct describer *describer, const struct hw_func_counts *func)
{
    struct hw_outliner *outliner = &describer->outliner;
    for (uint32_t first = 0, end; first < func->call_count; first = end) {
        size_t drafted = outliner->calls.count;
        for (end = first;
             end < func->call_count && func->calls[end].offset == func->calls[first].offset;
             end++) {
            const struct hw_call_count *call = &func->calls[end];
            if (is_listed_call(func, call))
                HW_TRY(draft_call(describer, func, call));
        }
        if (outliner->calls.count - drafted > 1)
            qsort_r(outliner->calls.at + drafted, outliner->calls.count - drafted,
                    sizeof *outliner->calls.at, compare_targets, outliner->profile);
    }
    return NULL;
}

static hw_error *draft_probes(struct hw_outliner *outliner, uint32_t func)
{
    if (!outliner->probes)
        return NULL;
    HW_TRY(hw_probes_decode(outliner->probes, &func, 1, &outliner->func_probes));
    HW_EACH (site, &outliner->func_probes.sites)
        site->address -= outliner->binary->funcs.at[func].address;
    return NULL;
}

static hw_error *describe(void *context, size_t index, unsigned worker)
{
    const struct description *shared = context;
    struct describer *describer = &shared->describers[worker];
    const struct hw_func_counts *func = hw_counts_of(shared->counts, shared->funcs.at[index]);
    struct hw_yaml_func *yaml_func = &shared->namer.profile->yaml_funcs.at[index];
    *yaml_func = (struct hw_yaml_func){.func = hw_namer_index(&shared->namer, func->func),
                                       .number = shared->namer.binary->funcs.at[func->func].number,
                                       .entered = func->entered,
                                       .entered_from_outside = func->entered_from_outside};
    if (hw_cfg_known_to_bolt(func->cfg)) {
        yaml_func->hash = shared->hashes.by_func[func->func].function;
        yaml_func->cfg_block_count = func->cfg->block_count;
        HW_TRY(number_blocks(describer, func->cfg));
        HW_TRY(draft_blocks(describer, func));
        HW_TRY(draft_calls(describer, func));
        HW_TRY(draft_edges(describer, func));
        HW_TRY(draft_probes(&describer->outliner, func->func));
    }
    return hw_outliner_finish(&describer->outliner, yaml_func);
}

static hw_error *write_header(const struct hw_binary *binary, const struct hw_yaml_options *options,
                              struct hw_profile *profile)
{
    struct hw_build_id_text id = hw_build_id_text(&binary->build_id);
    profile->binary_name = HW_NEED(hw_arena_printf(&profile->arena, "%s", binary->path));
    profile->build_id =
        binary->build_id.size ? HW_NEED(hw_arena_printf(&profile->arena, "%s", id.text)) : NULL;
    profile->origin = "perf data aggregator";
    profile->dfs_order =
        options->dfs_order && !options->bat; // the BAT's hashes are in layout order
    profile->has_std_hashes = profile->needs_bitmask = false;
    profile->yaml_funcs.count = 0;
    return NULL;
}

// Lists the functions to describe, and enters all names, so that the threads only look them up.
static hw_error *choose_funcs(struct description *description, const struct hw_bat *bat)
{
    struct hw_namer *namer = &description->namer;
    uint32_t unused;
    HW_EACH (func, &description->counts->funcs) {
        if (hw_bat_fragment_of(bat, &namer->binary->funcs.at[func->func]))
            continue;
        HW_EACH_OF (call, func->calls, hw_cfg_known_to_bolt(func->cfg) ? func->call_count : 0)
            if (is_listed_call(func, call))
                HW_TRY(hw_namer_enter(namer, call->callee, &unused));
        HW_TRY(hw_namer_enter(namer, func->func, &unused));
        HW_TRY(hw_vec_push(&description->funcs, func->func));
    }
    return hw_vec_resize(&namer->profile->yaml_funcs, description->funcs.count);
}

static hw_error *compute_hashes(struct description *description)
{
    const struct hw_cfgs *cfgs = description->counts->cfgs;
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (func, &description->funcs)
        if (hw_cfg_known_to_bolt(cfgs->by_func[*func]))
            HW_TRY(hw_vec_push(&funcs, *func));
    struct hw_hashes *hashes = &description->hashes;
    const struct hw_hashes *known = &description->counts->hashes;
    if (known->by_func && known->dfs_order == hashes->dfs_order && !known->unknown_insns)
        hashes->by_func = HW_NEED(hw_arena_copy(&hashes->arena, known->by_func,
                                                cfgs->binary->funcs.count, sizeof *known->by_func));
    HW_TRY(hw_hashes_compute(hashes, cfgs, funcs.at, funcs.count, description->env));
    if (hashes->unknown_insns)
        hw_warn(description->env,
                "%s: %" PRIu64 " instructions, the first at 0x%" PRIx64
                ", are missing from the tables of LLVM's names; llvm-bolt will take their "
                "functions for stale",
                cfgs->binary->path, hashes->unknown_insns, hashes->first_unknown);
    return NULL;
}

hw_error *hw_counts_to_yaml(const struct hw_counts *counts, const struct hw_yaml_options *options,
                            const struct hw_env *env, struct hw_profile *profile)
{
    const struct hw_binary *binary = counts->cfgs->binary;
    HW_AUTO(hw_probes_close) struct hw_probes *probes = NULL;
    HW_SCOPED(description_free) struct description description = {counts, env};
    HW_TRY(write_header(binary, options, profile));
    profile->kind = counts->kind;
    description.hashes.dfs_order = profile->dfs_order;
    if (options->with_probes)
        HW_TRY(hw_probes_open(binary, &probes));
    HW_TRY(hw_namer_init(&description.namer, binary, profile));
    HW_TRY(choose_funcs(&description, options->bat));
    HW_TRY(compute_hashes(&description));
    hw_stage_done(env, "hash");

    description.describers = HW_NEED(hw_new_workers(env, sizeof *description.describers));
    HW_EACH_OF (describer, description.describers, hw_thread_count(env))
        *describer = (struct describer){&description, {binary, options->bat, profile, probes}};
    HW_TRY(hw_parallel_for_many(env, description.funcs.count, describe, &description));
    if (options->bat)
        HW_TRY(hw_outline_moved_funcs(&description.describers->outliner, &description.namer,
                                      counts->cfgs));
    hw_stage_done(env, "yaml_func");
    return NULL;
}
