// Describes counts block by block, as perf2bolt does in its YAML.
#include "attribute/outliner.h"

struct describer {
    const struct hw_counts *counts;
    struct hw_outliner outliner;
    struct hw_hashes hashes;
    hw_u32_vec order, ids; // the current function's blocks by id, and their ids by block
};

static void describer_free(struct describer *describer)
{
    hw_outliner_free(&describer->outliner);
    hw_hashes_free(&describer->hashes);
    hw_vec_free(&describer->order);
    hw_vec_free(&describer->ids);
}

// A block that the depth-first walk does not reach has no id.
static hw_error *number_blocks(struct describer *describer, const struct hw_cfg *cfg)
{
    bool is_dfs = describer->hashes.dfs_order;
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
    bool has_edges = describer->counts->kind != HW_PROFILE_SAMPLES;
    HW_TRY(hw_vec_resize(&outliner->blocks, cfg->block_count));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        struct hw_block_draft *draft = &outliner->blocks.at[i];
        draft->offset = block->offset;
        draft->block = (struct hw_outline_block){
            .id = describer->ids.at[i],
            .insn_count = block->insn_count,
            .hash = describer->hashes.by_func[func->func].blocks[i],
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
        if (!draft->is_listed || describer->counts->kind == HW_PROFILE_SAMPLES)
            continue;
        uint32_t first = cfg->blocks[i].first_edge, count = cfg->blocks[i].edge_count;
        draft->block.edges =
            HW_NEED(hw_arena_new(&outliner->profile->arena, struct hw_outline_edge, count));
        for (uint32_t edge = first; edge < first + count; edge++) {
            struct hw_edge_count taken = listed_count(func, edge);
            draft->block.edges[draft->block.edge_count++] = (struct hw_outline_edge){
                describer->ids.at[cfg->edges[edge]], taken.count, taken.mispredicts};
        }
    }
    return NULL;
}

static uint32_t entry_number(const struct describer *describer, const struct hw_call_count *call)
{
    if (call->callee == HW_NONE || call->callee_offset == 0)
        return 0;
    uint32_t number =
        hw_outliner_moved_entry(&describer->outliner, call->callee, call->callee_offset);
    return number != HW_NONE ? number
                             : hw_entry_number(describer->counts->cfgs->by_func[call->callee],
                                               call->callee_offset);
}

static int compare_targets(const void *left, const void *right, void *profile)
{
    const struct hw_outline_call *a = &((const struct hw_call_draft *)left)->call,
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
    struct hw_outline_call item = {
        .offset = call->offset - block->offset,
        .entry = is_direct ? entry_number(describer, call) : 0,
        .count = call->count,
        .mispredicts = is_direct && !is_conditional ? 0 : call->mispredicts,
    };
    HW_TRY(hw_namer_enter(&outliner->namer, call->callee, &item.callee));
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
            if (call->count && !(call->callee == func->func && call->callee_offset))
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

static hw_error *describe(struct describer *describer, const struct hw_func_counts *func)
{
    struct hw_outline outline = {.func = func->func,
                                 .entered = func->entered,
                                 .entered_from_outside = func->entered_from_outside};
    if (hw_cfg_known_to_bolt(func->cfg)) {
        outline.hash = describer->hashes.by_func[func->func].function;
        outline.cfg_block_count = func->cfg->block_count;
        HW_TRY(number_blocks(describer, func->cfg));
        HW_TRY(draft_blocks(describer, func));
        HW_TRY(draft_calls(describer, func));
        HW_TRY(draft_edges(describer, func));
        HW_TRY(draft_probes(&describer->outliner, func->func));
    }
    return hw_outliner_add(&describer->outliner, outline);
}

static hw_error *write_header(const struct hw_binary *binary,
                              const struct hw_outline_options *options, struct hw_profile *profile)
{
    struct hw_build_id_text id = hw_build_id_text(&binary->build_id);
    profile->binary_name = HW_NEED(hw_arena_printf(&profile->arena, "%s", binary->path));
    profile->build_id =
        binary->build_id.size ? HW_NEED(hw_arena_printf(&profile->arena, "%s", id.text)) : NULL;
    profile->origin = "perf data aggregator";
    profile->dfs_order =
        options->dfs_order && !options->bat; // the BAT's hashes are in layout order
    profile->has_std_hashes = profile->needs_bitmask = false;
    profile->outlines.count = 0;
    return NULL;
}

static bool is_moved(const struct describer *describer, uint32_t func)
{
    return hw_outliner_moved_entry(&describer->outliner, func, 0) != HW_NONE;
}

static hw_error *compute_hashes(struct describer *describer, const struct hw_env *env)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (func, &describer->counts->funcs)
        if (hw_cfg_known_to_bolt(func->cfg) && !is_moved(describer, func->func))
            HW_TRY(hw_vec_push(&funcs, func->func));
    struct hw_hashes *hashes = &describer->hashes;
    const struct hw_hashes *known = &describer->counts->hashes;
    if (known->by_func && known->dfs_order == hashes->dfs_order && !known->unknown_insns)
        hashes->by_func =
            HW_NEED(hw_arena_copy(&hashes->arena, known->by_func,
                                  describer->outliner.binary->funcs.count, sizeof *known->by_func));
    HW_TRY(hw_hashes_compute(hashes, describer->counts->cfgs, funcs.at, funcs.count, env));
    if (hashes->unknown_insns)
        hw_warn(env,
                "%s: %" PRIu64 " instructions, the first at 0x%" PRIx64
                ", are missing from the tables of LLVM's names; llvm-bolt will take their "
                "functions for stale",
                describer->outliner.binary->path, hashes->unknown_insns, hashes->first_unknown);
    return NULL;
}

hw_error *hw_counts_to_outlines(const struct hw_counts *counts,
                                const struct hw_outline_options *options, const struct hw_env *env,
                                struct hw_profile *profile)
{
    const struct hw_binary *binary = counts->cfgs->binary;
    HW_SCOPED(describer_free) struct describer describer = {counts};
    HW_TRY(write_header(binary, options, profile));
    profile->kind = counts->kind;
    describer.hashes.dfs_order = profile->dfs_order;
    HW_TRY(hw_outliner_init(&describer.outliner, binary, options, profile));
    HW_TRY(compute_hashes(&describer, env));
    hw_stage_done(env, "hash");
    HW_EACH (func, &counts->funcs)
        if (!is_moved(&describer, func->func))
            HW_TRY(describe(&describer, func));
    if (options->bat)
        HW_TRY(hw_outline_moved_funcs(&describer.outliner, counts->cfgs));
    hw_stage_done(env, "outline");
    return NULL;
}
