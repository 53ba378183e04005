// Lays counts by offset over CFGs.
#include "counts/counts.h"

struct worker {
    hw_call_vec calls; // of the function at hand
    struct hw_arena arena;
} HW_OWN_CACHE_LINES;

struct loader {
    struct hw_counts *counts;
    const struct hw_offset_counts *offsets;
    const struct hw_env *env;
    HW_VEC(struct hw_branch_run) runs; // by function
    struct worker *workers;
};

static void loader_free(struct loader *loader)
{
    hw_vec_free(&loader->runs);
    HW_EACH_OF (worker, loader->workers, loader->workers ? hw_thread_count(loader->env) : 0) {
        hw_vec_free(&worker->calls);
        hw_arena_adopt(&loader->counts->arena, &worker->arena);
    }
    free(loader->workers);
}

// Elsewhere than at an entry, a label or a landing pad, what arrives is a return.
static void enter(struct hw_func_counts *callee, uint32_t offset, uint64_t count)
{
    if (offset == 0) { // which is by far the most common, and needs no search
        hw_add(&callee->entered, count);
        if (callee->cfg->block_count)
            callee->blocks[0].entered = callee->entered;
        return;
    }
    uint32_t id = hw_block_starting_at(callee->cfg, offset);
    const struct hw_block *block = id == HW_NONE ? &(struct hw_block){0} : &callee->cfg->blocks[id];
    if (block->is_entry || block->is_address_taken)
        hw_add(&callee->blocks[id].entered, count);
    else if (block->is_landing_pad)
        hw_add(&callee->blocks[id].caught, count);
}

static void add_to_edge(struct hw_func_counts *counts, uint32_t edge, uint64_t count,
                        uint64_t mispredicts)
{
    hw_add(&counts->edges[edge].count, count);
    hw_add(&counts->edges[edge].mispredicts, mispredicts);
}

// Returns false if the CFG has no way between the two blocks.
static bool count_on_edge(struct hw_func_counts *counts, uint32_t from, uint32_t to,
                          const struct hw_branch_count *branch)
{
    const struct hw_cfg *cfg = counts->cfg;
    uint32_t edge = hw_edge_between(cfg, from, to);
    if (edge != HW_NONE) {
        add_to_edge(counts, edge, branch->count, branch->mispredicts);
        if (branch->kind == HW_BRANCH_RECURSIVE_RETURN)
            hw_add(&counts->blocks[from].recursive_returns, branch->count);
        return true;
    }
    // An optimizer drops a block that only jumps on, so its profile may pass over one.
    const struct hw_block *source = &cfg->blocks[from];
    if (source->edge_count != 2 || source->exit == HW_EXIT_TABLE)
        return false;
    const struct hw_block *between = &cfg->blocks[cfg->edges[source->first_edge + 1]];
    if (between->edge_count != 1 || cfg->edges[between->first_edge] != to)
        return false;
    add_to_edge(counts, source->first_edge + 1, branch->count, branch->mispredicts);
    add_to_edge(counts, between->first_edge, branch->count, 0);
    return true;
}

// Whether a branch within a function is along an edge, or only runs on within a block. The maker of
// a file may have cut the blocks elsewhere.
static bool count_inner_branch(const struct loader *loader, struct hw_func_counts *func,
                               const struct hw_branch_count *branch)
{
    const struct hw_cfg *cfg = func->cfg;
    uint32_t from = hw_block_at(cfg, branch->from), to = hw_block_at(cfg, branch->to);
    if (from == HW_NONE || to == HW_NONE)
        return false;
    bool runs_on = branch->to > branch->from &&
                   hw_bit_next(cfg->starts, branch->from + 1, branch->to + 1) == branch->to;
    if (!runs_on && hw_site_at(cfg, branch->from) && to != from + 1)
        return false; // a call
    if (cfg->blocks[to].offset != branch->to)
        return from == to && (runs_on || loader->offsets->is_translated);
    for (uint32_t last = from; !count_on_edge(func, last, to, branch); last++)
        if (!loader->offsets->is_translated || cfg->blocks[last].exit != HW_EXIT_FALL ||
            !cfg->blocks[last].edge_count)
            return loader->offsets->is_translated && from == to;
    return true;
}

// How the block ends whose last instruction is at `offset`.
static enum hw_exit exit_at(const struct hw_cfg *cfg, uint32_t offset)
{
    uint32_t block = hw_block_at(cfg, offset);
    return block != HW_NONE && cfg->blocks[block].last_offset == offset ? cfg->blocks[block].exit
                                                                        : HW_EXIT_FALL;
}

// Code without a symbol may follow a function. It says nothing of how well the counts fit.
static bool is_after_end(const struct hw_counts *counts, uint32_t func, uint64_t offset)
{
    const struct hw_func *bounds = &counts->cfgs->binary->funcs.at[func];
    return offset >= bounds->size && offset < bounds->max_size && !bounds->is_plt;
}

static hw_error *count_branch(const struct loader *loader, struct worker *worker,
                              struct hw_func_counts *func, const struct hw_branch_count *branch)
{
    const struct hw_cfg *cfg = func->cfg;
    bool is_inner = branch->to_func == func->func;
    bool may_call = branch->kind == HW_BRANCH_TAKEN || branch->kind == HW_BRANCH_DEPARTURE;
    if (is_inner && count_inner_branch(loader, func, branch)) {
        hw_add(&func->weight, branch->count);
        return NULL;
    }
    // A jump table may lead into a fragment, and older profiles list returns.
    enum hw_exit exit =
        hw_site_at(cfg, branch->from) ? HW_EXIT_TAIL_CALL : exit_at(cfg, branch->from);
    if (exit == HW_EXIT_RETURN && may_call)
        return NULL;
    if (is_inner && branch->to == 0 && branch->kind == HW_BRANCH_TAKEN)
        enter(func, 0, branch->count);
    if (is_after_end(loader->counts, func->func, branch->from))
        return NULL;
    hw_add(&func->weight, branch->count);
    if (may_call && (exit == HW_EXIT_TAIL_CALL || exit == HW_EXIT_TABLE))
        return hw_vec_push(&worker->calls, {branch->from, branch->to_func,
                                            branch->to_func == HW_NONE ? 0 : branch->to,
                                            branch->count, branch->mispredicts});
    // BAT cannot always say where in its block a call was.
    if (cfg->block_count && (is_inner || !loader->offsets->is_translated))
        hw_add(&func->misfit, branch->count);
    return NULL;
}

static hw_error *count_departures(void *context, size_t index, unsigned worker_id)
{
    const struct loader *loader = context;
    struct worker *worker = &loader->workers[worker_id];
    struct hw_func_counts *func = &loader->counts->funcs.at[index];
    hw_cfg_prefetch(func->cfg);
    const struct hw_branch_run *runs = loader->runs.at;
    worker->calls.count = 0;
    for (size_t i = hw_lower_bound(runs, loader->runs.count, func, func->func);
         i < loader->runs.count && runs[i].func == func->func; i++)
        HW_EACH (branch, &runs[i])
            HW_TRY(count_branch(loader, worker, func, branch));
    HW_TRY(hw_set_calls(func, &worker->calls, &worker->arena));
    hw_counts_derive(func);
    return NULL;
}

static void count_arrivals(struct hw_counts *counts, const struct hw_branch_run *run)
{
    HW_EACH (branch, run) {
        if (branch->to_func == run->func || branch->to_func == HW_NONE ||
            branch->kind != HW_BRANCH_TAKEN)
            continue;
        struct hw_func_counts *callee = hw_counts_of(counts, branch->to_func);
        enter(callee, branch->to, branch->count);
        if (run->func == HW_NONE && branch->to == 0)
            hw_add(&callee->entered_from_outside, branch->count);
    }
}

static void count_sample(struct hw_counts *counts, const struct hw_sample_record *sample)
{
    struct hw_func_counts *func = hw_counts_of(counts, sample->at.func);
    if (is_after_end(counts, func->func, sample->at.offset))
        return;
    uint32_t block = hw_block_at(func->cfg, sample->at.offset);
    hw_add(&func->weight, sample->count);
    if (func->cfg->block_count)
        hw_add(block == HW_NONE ? &func->misfit : &func->blocks[block].samples, sample->count);
}

static hw_error *list_funcs(const struct hw_offset_counts *offsets, size_t func_count,
                            hw_u32_vec *funcs)
{
    HW_AUTO(free) uint64_t *named = HW_NEED(calloc(hw_bit_words(func_count), sizeof *named));
    HW_EACH (run, &offsets->runs) {
        if (run->count)
            hw_bit_set(named, HW_MIN(run->func, func_count));
        HW_EACH (branch, run)
            hw_bit_set(named, HW_MIN(branch->to_func, func_count));
    }
    HW_EACH (sample, &offsets->samples)
        hw_bit_set(named, sample->at.func);
    for (size_t id = 0; (id = hw_bit_next(named, id, func_count)) < func_count; id++)
        HW_TRY(hw_vec_push(funcs, (uint32_t)id));
    return NULL;
}

hw_error *hw_counts_from_offsets(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                 const struct hw_offset_counts *offsets, const struct hw_env *env)
{
    HW_SCOPED(loader_free) struct loader loader = {counts, offsets, env};
    HW_SCOPED(hw_vec_free) hw_u32_vec funcs = {0};
    HW_TRY(list_funcs(offsets, cfgs->binary->funcs.count, &funcs));
    HW_TRY(hw_counts_init(counts, cfgs, funcs.at, funcs.count, env));
    counts->kind = offsets->kind;
    HW_EACH (sample, &offsets->samples)
        count_sample(counts, sample);
    HW_EACH (run, &offsets->runs)
        count_arrivals(counts, run);
    HW_TRY(hw_vec_append(&loader.runs, offsets->runs.at, offsets->runs.count));
    HW_TRY(hw_sort_by(&loader.runs, func));
    loader.workers = HW_NEED(hw_new_workers(env, sizeof *loader.workers));
    return hw_parallel_for_many(env, counts->funcs.count, count_departures, &loader);
}
