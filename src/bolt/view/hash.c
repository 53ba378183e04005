// Each hash is XXH3 of a string that hash_text.c puts together. A function's is that of its opcode
// names. A block's has five fields, which a matcher of stale profiles compares one by one.
//
// Only the field of instructions can differ from BOLT's, which makes no profile stale. It does
// where BOLT's choice of a symbol depends on functions that are not decoded here: data within what
// it takes for another function's jump table, an entry point that only other code refers to, and a
// symbol outside its section that an absolute relocation names. It also does for AArch64's
// cb<cond>, of which BOLT 22 takes the wrong operand for the target.
#include "bolt/hash.h"

#include "bolt/view/hash_text.h"

struct block_state {
    uint64_t full, loose, predecessors, successors;
    size_t names_start, names_end;
};

// What one thread reuses from function to function.
struct worker {
    struct hw_hash_text strings;
    HW_VEC(struct block_state) blocks;
    hw_u32_vec order;
    struct hw_buf ordered_names;
} HW_OWN_CACHE_LINES;

struct task {
    const struct hw_cfg *cfg, *truth;
    uint64_t *blocks, *true_blocks; // one array if the two CFGs agree
};

struct job {
    struct hw_hashes *hashes;
    struct hw_symbolizer symbolizer;
    HW_VEC(struct task) tasks;
    struct worker *workers;
    unsigned worker_count;
};

// LLVM's hash_16_bytes.
static uint64_t fold(uint64_t so_far, uint64_t neighbour)
{
    const uint64_t multiplier = 0x9ddfea08eb382d69;
    for (int round = 0; round < 2; round++) {
        so_far = (so_far ^ neighbour) * multiplier;
        so_far ^= so_far >> 47;
    }
    return so_far * multiplier;
}

// The order matters: a block's predecessors are those that branch to it, then the one above it.
static void fold_neighbours(const struct hw_cfg *cfg, struct block_state *states)
{
    for (uint32_t from = 0; from < cfg->block_count; from++) {
        const struct hw_block *block = &cfg->blocks[from];
        for (uint32_t i = 0; i < block->edge_count; i++) {
            struct block_state *to = &states[cfg->edges[block->first_edge + i]];
            states[from].successors = fold(states[from].successors, to->loose);
            if (i < block->edge_count - (hw_fall_through_edge(block) != HW_NONE))
                to->predecessors = fold(to->predecessors, states[from].loose);
        }
    }
    for (uint32_t from = 0; from < cfg->block_count; from++) {
        const struct hw_block *block = &cfg->blocks[from];
        if (hw_fall_through_edge(block) != HW_NONE) {
            struct block_state *to = &states[cfg->edges[block->first_edge + block->edge_count - 1]];
            to->predecessors = fold(to->predecessors, states[from].loose);
        }
    }
}

static uint64_t pack(const struct hw_block *block, const struct block_state *state)
{
    return (block->offset & 0xffff) | (state->loose & 0xffff) << 16 | (state->full & 0xffff) << 32 |
           (state->predecessors & 0xff) << 48 | state->successors << 56;
}

static uint64_t hash_of(const struct hw_buf *text)
{
    return hw_hash(text->data, text->size);
}

static hw_error *hash_blocks(struct worker *worker, const struct hw_cfg *cfg, uint64_t *hashes)
{
    struct hw_hash_text *strings = &worker->strings;
    HW_TRY(hw_vec_resize(&worker->blocks, cfg->block_count));
    HW_TRY(hw_hash_text_start(strings, cfg));
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        size_t names_start = strings->names.size;
        HW_TRY(hw_hash_text_block(strings, &cfg->blocks[i]));
        worker->blocks.at[i] = (struct block_state){
            .full = hash_of(&strings->full),
            .loose = hash_of(&strings->loose),
            .names_start = names_start,
            .names_end = strings->names.size,
        };
    }
    fold_neighbours(cfg, worker->blocks.at);
    for (uint32_t i = 0; i < cfg->block_count; i++)
        hashes[i] = pack(&cfg->blocks[i], &worker->blocks.at[i]);
    return NULL;
}

static hw_error *order_names_depth_first(struct worker *worker, const struct hw_cfg *cfg)
{
    HW_TRY(hw_number_blocks(worker->strings.symbolizer->binary, cfg, true, &worker->order));
    worker->ordered_names.size = 0;
    HW_EACH (block, &worker->order) {
        const struct block_state *state = &worker->blocks.at[*block];
        if (state->names_end > state->names_start)
            hw_buf_put(&worker->ordered_names, worker->strings.names.data + state->names_start,
                       state->names_end - state->names_start);
    }
    return hw_buf_check(&worker->ordered_names);
}

static hw_error *hash_func(void *context, size_t index, unsigned worker_id)
{
    struct job *job = context;
    struct worker *worker = &job->workers[worker_id];
    const struct task *task = &job->tasks.at[index];
    HW_TRY(hash_blocks(worker, task->cfg, task->blocks));
    for (uint32_t i = 0; task->true_blocks != task->blocks && i < task->truth->block_count; i++)
        task->true_blocks[i] = task->blocks[hw_block_at(task->cfg, task->truth->blocks[i].offset)];
    const struct hw_buf *names = &worker->strings.names;
    if (job->hashes->dfs_order) {
        HW_TRY(order_names_depth_first(worker, task->cfg));
        names = &worker->ordered_names;
    }
    job->hashes->by_func[task->cfg->func].function = hash_of(names);
    return NULL;
}

static hw_error *run(struct job *job, const struct hw_binary *binary, const struct hw_env *env)
{
    unsigned count = hw_thread_count(env);
    HW_TRY(hw_symbolizer_init(&job->symbolizer, binary));
    job->workers = HW_NEED(hw_new_workers(env, sizeof *job->workers));
    for (; job->worker_count < count; job->worker_count++)
        job->workers[job->worker_count] = (struct worker){.strings.symbolizer = &job->symbolizer};
    HW_TRY(hw_parallel_for_many(env, job->tasks.count, hash_func, job));

    struct hw_hashes *hashes = job->hashes;
    HW_EACH_OF (worker, job->workers, count) {
        const struct hw_hash_text *strings = &worker->strings;
        if (strings->unknown_insns &&
            (!hashes->unknown_insns || strings->first_unknown < hashes->first_unknown))
            hashes->first_unknown = strings->first_unknown;
        hashes->unknown_insns += strings->unknown_insns;
    }
    return NULL;
}

static void job_free(struct job *job)
{
    HW_EACH_OF (worker, job->workers, job->worker_count) {
        hw_hash_text_free(&worker->strings);
        hw_vec_free(&worker->blocks);
        hw_vec_free(&worker->order);
        hw_buf_free(&worker->ordered_names);
    }
    free(job->workers);
    hw_vec_free(&job->tasks);
    hw_symbolizer_free(&job->symbolizer);
}

// Hashes depend on a function's blocks, and on the addresses of its tables.
static bool can_borrow(const struct hw_hashes *hashes, const struct hw_bolt_cfg *bolt)
{
    const struct hw_hashes *earlier = hashes->earlier;
    uint32_t func = bolt->cfg.func;
    if (!earlier || !earlier->by_func || !earlier->by_func[func].blocks || earlier->unknown_insns ||
        earlier->dfs_order != hashes->dfs_order)
        return false;
    const struct hw_bolt_cfg *other = earlier->view.by_func[func];
    bool is_same =
        bolt->is_true && other->is_true && bolt->cfg.table_count == other->cfg.table_count;
    for (uint32_t i = 0; is_same && i < bolt->cfg.table_count; i++)
        is_same = bolt->cfg.tables[i].address == other->cfg.tables[i].address &&
                  bolt->cfg.tables[i].entry_count == other->cfg.tables[i].entry_count &&
                  bolt->cfg.tables[i].is_relative == other->cfg.tables[i].is_relative;
    return is_same;
}

hw_error *hw_hashes_compute(struct hw_hashes *hashes, const struct hw_cfgs *cfgs,
                            const uint32_t *funcs, size_t count, const struct hw_env *env)
{
    if (!hashes->by_func)
        hashes->by_func =
            HW_NEED(hw_arena_new(&hashes->arena, struct hw_func_hashes, cfgs->binary->funcs.count));

    HW_SCOPED(job_free) struct job job = {.hashes = hashes};
    HW_EACH_OF (func, funcs, count) {
        const struct hw_cfg *truth = cfgs->by_func[*func];
        if (truth && !(hashes->view.by_func && hashes->view.by_func[*func]))
            HW_TRY(hw_bolt_view_add(&hashes->view, cfgs, NULL, 0, env));
        const struct hw_bolt_cfg *bolt = truth ? hashes->view.by_func[*func] : NULL;
        if (!bolt || bolt->cfg.block_count == 0 || hashes->by_func[*func].blocks)
            continue;
        if (can_borrow(hashes, bolt)) {
            hashes->by_func[*func] = hashes->earlier->by_func[*func];
            continue;
        }
        struct task task = {&bolt->cfg, truth,
                            HW_NEED(hw_arena_new(&hashes->arena, uint64_t, bolt->cfg.block_count))};
        task.true_blocks =
            bolt->is_true ? task.blocks
                          : HW_NEED(hw_arena_new(&hashes->arena, uint64_t, truth->block_count));
        hashes->by_func[*func] =
            (struct hw_func_hashes){.bolt_blocks = task.blocks, .blocks = task.true_blocks};
        HW_TRY(hw_vec_push(&job.tasks, task));
    }
    return job.tasks.count ? run(&job, cfgs->binary, env) : NULL;
}

void hw_hashes_free(struct hw_hashes *hashes)
{
    hw_bolt_view_free(&hashes->view);
    hw_arena_free(&hashes->arena);
    *hashes = (struct hw_hashes){0};
}
