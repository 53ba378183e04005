// Describes counts block by block, as perf2bolt does in its YAML. What BOLT's blocks cannot hold
// becomes records.
#include "bolt/export/yaml_builder.h"

// What the threads share.
struct description {
    const struct hw_counts *counts;
    const struct hw_yaml_options *options;
    const struct hw_env *env;
    struct hw_namer namer;
    struct hw_hashes hashes;
    hw_u32_vec funcs; // of the binary: those that are listed and have not been moved
    struct describer *describers;
};

struct describer {
    const struct description *shared;
    struct hw_yaml_builder builder;
    HW_VEC(struct hw_branch_record) records; // of functions of the binary

    // For the function at hand.
    hw_u32_vec order, ids; // its blocks by id, and their ids by block
    hw_branch_vec branches;
    struct hw_arena scratch;
} HW_OWN_CACHE_LINES;

static void description_free(struct description *description)
{
    HW_EACH_OF (describer, description->describers,
                description->describers ? hw_thread_count(description->env) : 0) {
        hw_yaml_builder_free(&describer->builder);
        hw_vec_free(&describer->records);
        hw_vec_free(&describer->order);
        hw_vec_free(&describer->ids);
        hw_vec_free(&describer->branches);
        hw_arena_free(&describer->scratch);
    }
    free(description->describers);
    hw_namer_free(&description->namer);
    hw_hashes_free(&description->hashes);
    hw_vec_free(&description->funcs);
}

static hw_error *add_record(struct describer *describer, uint32_t func,
                            const struct hw_branch_count *branch)
{
    return hw_vec_push(
        &describer->records,
        {{func, branch->from}, {branch->to_func, branch->to}, branch->count, branch->mispredicts});
}

// Moves a branch within the function to BOLT's edge for it, or else to a record.
static hw_error *project_branch(struct describer *describer, struct hw_func_counts *onto,
                                const struct hw_branch_count *branch)
{
    uint32_t from = hw_block_at(onto->cfg, branch->from),
             to = hw_block_starting_at(onto->cfg, branch->to);
    uint32_t edge = to == HW_NONE ? HW_NONE : hw_edge_between(onto->cfg, from, to);
    if (edge == HW_NONE || (hw_site_at(onto->cfg, branch->from) && branch->kind == HW_BRANCH_TAKEN))
        return branch->kind == HW_BRANCH_TAKEN && branch->to
                   ? add_record(describer, onto->func, branch)
                   : NULL;
    hw_add(&onto->edges[edge].count, branch->count);
    hw_add(&onto->edges[edge].mispredicts, branch->mispredicts);
    return NULL;
}

// Lays a function's counts over BOLT's blocks, which are not the true ones.
static hw_error *project(struct describer *describer, const struct hw_func_counts *truth,
                         const struct hw_cfg *cfg, struct hw_func_counts *onto)
{
    HW_TRY(hw_func_counts_init(onto, cfg, &describer->scratch));
    onto->calls = truth->calls;
    onto->call_count = truth->call_count;
    for (uint32_t id = 0; id < truth->cfg->block_count; id++) {
        uint32_t offset = truth->cfg->blocks[id].offset, first = hw_block_at(cfg, offset);
        hw_add(&onto->blocks[first].samples, truth->blocks[id].samples);
        if (cfg->blocks[first].offset == offset)
            onto->blocks[first].entered = truth->blocks[id].entered;
        for (uint32_t cut = first;
             cut + 1 < cfg->block_count &&
             cfg->blocks[cut + 1].offset <= truth->cfg->blocks[id].last_offset;
             cut++)
            if (cfg->blocks[cut].exit == HW_EXIT_FALL)
                onto->edges[cfg->blocks[cut].first_edge].count = truth->blocks[id].executed;
    }
    describer->branches.count = 0;
    HW_TRY(hw_list_branches(truth, &describer->branches));
    HW_EACH (branch, &describer->branches)
        if (branch->to_func == truth->func && branch->kind != HW_BRANCH_RECURSIVE_RETURN)
            HW_TRY(project_branch(describer, onto, branch));
    return NULL;
}

// A block that the depth-first walk does not reach has no id.
static hw_error *number_blocks(struct describer *describer, const struct hw_cfg *cfg)
{
    HW_TRY(hw_number_blocks(describer->builder.binary, cfg, describer->shared->hashes.dfs_order,
                            &describer->order));
    HW_TRY(hw_vec_resize(&describer->ids, cfg->block_count));
    HW_EACH (id, &describer->ids)
        *id = HW_NONE;
    for (uint32_t id = 0; id < describer->order.count; id++)
        describer->ids.at[describer->order.at[id]] = id;
    return NULL;
}

// A branch to the function's start counts as an entry. A recursive return counts as nothing.
static struct hw_edge_count listed_count(const struct hw_func_counts *func, uint32_t block,
                                         uint32_t edge)
{
    struct hw_edge_count count =
        func->cfg->edges[edge] ? func->edges[edge] : (struct hw_edge_count){0};
    count.count -= HW_MIN(count.count, func->blocks[block].recursive_returns);
    return count;
}

static uint64_t listed_entries(const struct hw_func_counts *func)
{
    uint64_t sum = func->entered;
    for (uint32_t edge = 0; edge < func->cfg->edge_count; edge++)
        if (func->cfg->edges[edge] == 0)
            hw_add(&sum, func->edges[edge].count);
    return sum;
}

static hw_error *add_blocks(struct describer *describer, const struct hw_func_counts *func,
                            uint64_t entered)
{
    const struct hw_cfg *cfg = func->cfg;
    struct hw_yaml_builder *builder = &describer->builder;
    bool has_edges = describer->shared->counts->kind != HW_PROFILE_SAMPLES;
    HW_TRY(hw_vec_resize(&builder->blocks, cfg->block_count));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const struct hw_block *block = &cfg->blocks[i];
        struct hw_pending_block *pending = &builder->blocks.at[i];
        pending->offset = block->offset;
        pending->block = (struct hw_yaml_block){
            .id = describer->ids.at[i],
            .insn_count = block->insn_count,
            .hash = describer->shared->hashes.by_func[func->func].bolt_blocks[i],
            .entered = !block->is_entry ? 0
                       : i              ? func->blocks[i].entered
                                        : entered,
            .samples = func->blocks[i].samples,
        };
        pending->is_listed |= (block->is_entry && has_edges) || pending->block.samples;
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++)
            if (listed_count(func, i, edge).count)
                pending->is_listed = builder->blocks.at[cfg->edges[edge]].is_listed = true;
    }
    return NULL;
}

static hw_error *add_edges(struct describer *describer, const struct hw_func_counts *func)
{
    const struct hw_cfg *cfg = func->cfg;
    struct hw_yaml_builder *builder = &describer->builder;
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        struct hw_pending_block *pending = &builder->blocks.at[i];
        pending->is_listed &= pending->block.id != HW_NONE;
        if (!pending->is_listed || describer->shared->counts->kind == HW_PROFILE_SAMPLES)
            continue;
        uint32_t first = cfg->blocks[i].first_edge, count = cfg->blocks[i].edge_count;
        pending->block.edges = HW_NEED(hw_arena_new(&builder->arena, struct hw_yaml_edge, count));
        for (uint32_t edge = first; edge < first + count; edge++) {
            struct hw_edge_count taken = listed_count(func, i, edge);
            pending->block.edges[pending->block.edge_count++] = (struct hw_yaml_edge){
                describer->ids.at[cfg->edges[edge]], taken.count, taken.mispredicts};
        }
    }
    return NULL;
}

// A transfer that stays in its function, such as a computed goto, is no call to BOLT.
static bool is_listed_call(const struct hw_func_counts *func, const struct hw_call_count *call)
{
    return call->count && !(call->callee == func->func && call->callee_offset);
}

static int compare_targets(const void *left, const void *right, void *profile)
{
    const struct hw_yaml_call *a = &((const struct hw_pending_call *)left)->call,
                              *b = &((const struct hw_pending_call *)right)->call;
    int order = strcmp(a->callee == HW_NONE ? "" : hw_profile_name(profile, a->callee),
                       b->callee == HW_NONE ? "" : hw_profile_name(profile, b->callee));
    return order ? order : HW_COMPARE(a->count, b->count);
}

// BOLT disowns the bytes after a function if they are no padding.
static bool is_disowned(const struct hw_bolt_view *view, uint32_t func, uint32_t offset)
{
    return func != HW_NONE && view->by_func[func] &&
           offset >= HW_MAX(view->by_func[func]->max_size, 1);
}

static hw_error *add_call(struct describer *describer, const struct hw_func_counts *func,
                          const struct hw_call_count *call)
{
    struct hw_yaml_builder *builder = &describer->builder;
    const struct hw_site *site = hw_site_at(func->cfg, call->offset);
    uint32_t id = site ? site->block : hw_block_at(func->cfg, call->offset);
    const struct hw_block *block = &func->cfg->blocks[id];
    bool is_direct = site && site->target;
    bool is_conditional =
        block->exit == HW_EXIT_BRANCH_TAIL_CALL && call->offset == block->last_offset;
    struct hw_yaml_call item = {
        .offset = call->offset - block->offset,
        .callee =
            call->callee_offset && is_disowned(builder->view, call->callee, call->callee_offset)
                ? HW_NONE
                : hw_namer_index(&describer->shared->namer, call->callee),
        .entry = is_direct && call->callee_offset
                     ? hw_yaml_builder_entry(builder, call->callee, call->callee_offset)
                     : 0,
        .count = call->count,
        .mispredicts = is_direct && !is_conditional ? 0 : call->mispredicts,
    };
    builder->blocks.at[id].is_listed = true;
    return hw_vec_push(&builder->calls, {item, id});
}

static hw_error *add_calls(struct describer *describer, const struct hw_func_counts *func)
{
    struct hw_yaml_builder *builder = &describer->builder;
    for (uint32_t first = 0, end; first < func->call_count; first = end) {
        size_t added = builder->calls.count;
        for (end = first;
             end < func->call_count && func->calls[end].offset == func->calls[first].offset;
             end++) {
            const struct hw_call_count *call = &func->calls[end];
            if (is_listed_call(func, call))
                HW_TRY(add_call(describer, func, call));
        }
        if (builder->calls.count - added > 1)
            qsort_r(builder->calls.at + added, builder->calls.count - added,
                    sizeof *builder->calls.at, compare_targets, builder->profile);
    }
    return NULL;
}

static hw_error *add_probes(struct hw_yaml_builder *builder, uint32_t func)
{
    if (!builder->probes)
        return NULL;
    HW_TRY(hw_probes_decode(builder->probes, &func, 1, &builder->func_probes));
    HW_EACH (site, &builder->func_probes.sites)
        site->address -= builder->binary->funcs.at[func].address;
    return NULL;
}

static hw_error *describe_blocks(struct describer *describer, const struct hw_func_counts *func,
                                 const struct hw_bolt_cfg *bolt, struct hw_yaml_func *listed)
{
    struct hw_func_counts projected;
    if (bolt->is_true) {
        HW_EACH_OF (call, func->calls, func->call_count)
            if (call->count && !is_listed_call(func, call))
                HW_TRY(add_record(describer, func->func,
                                  &(struct hw_branch_count){call->offset, call->callee_offset,
                                                            call->callee, .count = call->count,
                                                            call->mispredicts}));
    } else {
        HW_TRY(project(describer, func, &bolt->cfg, &projected));
        func = &projected;
    }
    listed->hash = describer->shared->hashes.by_func[func->func].function;
    listed->cfg_block_count = func->cfg->block_count;
    HW_TRY(number_blocks(describer, func->cfg));
    HW_TRY(add_blocks(describer, func, listed->entered));
    HW_TRY(add_calls(describer, func));
    HW_TRY(add_edges(describer, func));
    return add_probes(&describer->builder, func->func);
}

static hw_error *describe_by_records(struct describer *describer, const struct hw_func_counts *func)
{
    describer->branches.count = 0;
    HW_TRY(hw_list_branches(func, &describer->branches));
    HW_EACH (branch, &describer->branches)
        HW_TRY(add_record(describer, func->func, branch));
    return NULL;
}

static hw_error *describe(void *context, size_t index, unsigned worker)
{
    const struct description *shared = context;
    struct describer *describer = &shared->describers[worker];
    uint32_t id = shared->funcs.at[index];
    const struct hw_bolt_cfg *bolt = shared->hashes.view.by_func[id];
    const struct hw_func_counts *func = hw_counts_of(shared->counts, id);
    struct hw_func_counts zeros;
    hw_arena_reset(&describer->scratch);
    if (!func) {
        HW_TRY(hw_func_counts_init(&zeros, shared->counts->cfgs->by_func[id], &describer->scratch));
        func = &zeros;
    }
    struct hw_yaml_func *listed = &shared->namer.profile->yaml_funcs.at[index];
    *listed = (struct hw_yaml_func){
        .func = hw_namer_index(&shared->namer, id),
        .number = shared->namer.binary->funcs.at[id].number,
        .entered = listed_entries(func),
        .entered_from_outside = shared->options->with_extern ? func->entered_from_outside : 0,
    };
    HW_TRY(bolt->refusal ? describe_by_records(describer, func)
                         : describe_blocks(describer, func, bolt, listed));
    return hw_yaml_builder_finish(&describer->builder, listed);
}

static hw_error *gather_records(struct description *description)
{
    struct hw_profile *profile = description->namer.profile;
    profile->branches.count = profile->samples.count = profile->memory.count = 0;
    HW_EACH_OF (describer, description->describers, hw_thread_count(description->env))
        HW_EACH (record, &describer->records)
            HW_TRY(hw_namer_add_branch(&description->namer, *record));
    HW_EACH (id, &description->funcs) {
        const struct hw_func_counts *func = hw_counts_of(description->counts, *id);
        for (uint32_t block = 0; func && description->hashes.view.by_func[*id]->refusal &&
                                 block < func->cfg->block_count;
             block++)
            if (func->blocks[block].samples)
                HW_TRY(hw_vec_push(&profile->samples, {{hw_namer_index(&description->namer, *id),
                                                        func->cfg->blocks[block].offset},
                                                       func->blocks[block].samples}));
    }
    profile->is_translated = false;
    return hw_profile_sort(profile);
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
    struct hw_cfgs *cfgs = description->counts->cfgs;
    hw_u32_vec *funcs = &description->funcs;
    uint32_t unused;
    HW_TRY(hw_vec_reserve(funcs, 1));
    HW_EACH (func, &description->counts->funcs) {
        if (hw_bat_fragment_of(bat, &namer->binary->funcs.at[func->func]))
            continue;
        HW_EACH_OF (call, func->calls, func->call_count)
            HW_TRY(hw_namer_enter(namer, call->callee, &unused));
        HW_TRY(hw_vec_push(funcs, func->func));
    }
    if (!bat)
        HW_TRY(hw_add_table_neighbours(cfgs, funcs, description->env));
    HW_TRY(hw_bolt_view_add(&description->hashes.view, cfgs, funcs->at, funcs->count,
                            description->env));
    size_t kept = 0;
    HW_EACH (id, funcs) {
        const struct hw_func_counts *func = hw_counts_of(description->counts, *id);
        if (func && !func->weight && !func->entered &&
            is_disowned(&description->hashes.view, *id, namer->binary->funcs.at[*id].max_size - 1))
            continue; // only the code after it has run
        HW_TRY(hw_namer_enter(namer, *id, &unused));
        funcs->at[kept++] = *id;
    }
    funcs->count = kept;
    return hw_vec_resize(&namer->profile->yaml_funcs, funcs->count);
}

static hw_error *compute_hashes(struct description *description)
{
    const struct hw_cfgs *cfgs = description->counts->cfgs;
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_EACH (func, &description->funcs)
        if (!description->hashes.view.by_func[*func]->refusal)
            HW_TRY(hw_vec_push(&funcs, *func));
    struct hw_hashes *hashes = &description->hashes;
    hashes->earlier = description->options->hashes;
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
    HW_SCOPED(description_free) struct description description = {counts, options, env};
    HW_TRY(write_header(binary, options, profile));
    profile->kind = counts->kind;
    description.hashes.dfs_order = profile->dfs_order;
    if (options->with_probes)
        HW_TRY(hw_probes_open_any(binary, binary->elf, &probes));
    HW_TRY(hw_namer_init(&description.namer, binary, profile));
    HW_TRY(choose_funcs(&description, options->bat));
    HW_TRY(compute_hashes(&description));
    hw_stage_done(env, "hash");

    description.describers = HW_NEED(hw_new_workers(env, sizeof *description.describers));
    HW_EACH_OF (describer, description.describers, hw_thread_count(env))
        *describer = (struct describer){
            &description, {binary, options->bat, &description.hashes.view, profile, probes}};
    HW_TRY(hw_parallel_for_many(env, description.funcs.count, describe, &description));
    if (options->bat)
        HW_TRY(hw_describe_moved_funcs(&description.describers->builder, &description.namer));
    hw_stage_done(env, "describe the functions");
    return gather_records(&description);
}
