// Aligns the old and new versions of changed functions, and turns each step into an estimate.
//
// Code also moves between functions. Where an alignment leaves calls unmatched, their callees are
// inlined and the two are aligned once more.
#include "remap/counts/inlining.h"

#include <math.h>

static const float EFFORT = 1.2e6f; // pairs of blocks to compare, for a program's whole weight
enum { MIN_REACH = 24, MAX_PAIRS = 4 << 20 };

struct inlining {
    uint32_t callee;
    double calls;
    double found; // the callee's runs that were matched here
};

struct task {
    struct hw_func_transfer transfer;
    struct hw_unmatched_calls old_calls, new_calls;
    bool is_done;

    struct hw_estimate *estimates;
    size_t estimate_count;
    struct inlining *inlinings;
    size_t inlining_count;
};

struct aligning {
    struct hw_remapping *remapping;
    struct task *tasks;
    bool seeks_inlining;
};

static void alignment_free(struct hw_alignment *alignment)
{
    hw_vec_free(&alignment->steps);
}

static hw_error *note_inlinings(const struct hw_alignment *alignment, struct hw_arena *arena,
                                struct task *task)
{
    const struct hw_graph *old = alignment->old;
    double *matched = HW_NEED(hw_arena_new(alignment->scratch, double, old->block_count));
    HW_EACH (step, &alignment->steps)
        if (step->kind == HW_STEP_MATCH)
            matched[step->old] += step->amount;

    HW_SCOPED(hw_vec_free) HW_VEC(struct inlining) inlinings = {0};
    for (uint32_t i = 0; i < old->block_count; i++) {
        const struct hw_graph_block *block = &old->blocks[i];
        if (block->edge_count && block->edges->crossing == HW_INTO_CALLEE)
            HW_TRY(hw_vec_push(&inlinings, {block[1].func, block->runs}));
        else if (block->func != task->transfer.old)
            hw_vec_last(&inlinings)->found += matched[i];
    }
    task->inlinings = HW_NEED(hw_arena_copy_vec(arena, &inlinings));
    task->inlining_count = inlinings.count;
    return NULL;
}

static hw_error *finish(const struct hw_alignment *alignment, struct task *task, unsigned worker)
{
    struct hw_remapping *remapping = alignment->remapping;
    hw_estimate_vec *estimates = &remapping->workers[worker].estimates;
    task->is_done = true;
    estimates->count = 0;
    HW_TRY(hw_estimate_steps(alignment, task->transfer.scale, estimates));
    task->estimate_count = estimates->count;
    task->estimates = HW_NEED(hw_arena_copy_vec(&remapping->workers[worker].kept, estimates));
    if (remapping->new_of[task->transfer.old] != task->transfer.new)
        return NULL;
    HW_TRY(note_inlinings(alignment, &remapping->workers[worker].kept, task));
    return hw_count_block_matches(alignment, &remapping->olds[task->transfer.old],
                                  task->transfer.old);
}

// The hotter a function is, the farther from their expected positions its blocks are looked for.
static uint32_t choose_reach(const struct hw_graph *old, double share_per_run)
{
    uint32_t rows = 1;
    HW_EACH_OF (block, old->blocks, old->block_count)
        rows += block->runs > 0;
    double pairs = HW_MIN(EFFORT * sqrt(hw_graph_weight(old) * share_per_run), MAX_PAIRS);
    return (uint32_t)HW_MAX(pairs / rows, MIN_REACH);
}

static hw_error *align_task(void *context, size_t index, unsigned worker)
{
    struct aligning *aligning = context;
    struct hw_remapping *remapping = aligning->remapping;
    struct task *task = &aligning->tasks[index];
    if (task->is_done)
        return NULL;
    struct hw_arena *scratch = hw_fresh_scratch(remapping, worker);
    struct hw_graph old = remapping->olds[task->transfer.old].graph, new;
    HW_TRY(hw_graph_from_code(&remapping->code, task->transfer.new, scratch, &new));
    HW_TRY(hw_inline_unmatched_calls(remapping, task->old_calls, task->new_calls, scratch, &old,
                                     &new));

    HW_SCOPED(alignment_free) struct hw_alignment alignment = {remapping, &old, &new, scratch};
    uint32_t reach = choose_reach(&old, task->transfer.scale / remapping->weight);
    HW_TRY(hw_scorer_init(&alignment.scorer, &old, &new, &remapping->callee_map, scratch));
    HW_TRY(hw_align(&alignment.scorer, reach, scratch, &alignment.steps));
    if (aligning->seeks_inlining && !old.has_samples) {
        HW_TRY(hw_find_unmatched_calls(&alignment, &remapping->workers[worker].kept,
                                       &task->old_calls, &task->new_calls));
        if (task->old_calls.count || task->new_calls.count)
            return NULL;
    }
    return finish(&alignment, task, worker);
}

// In the order of the tasks, so that sums do not depend on the threads. The calls that now run in
// a function's callers are no longer its own.
static hw_error *gather(struct hw_remapping *remapping, const struct task *tasks, size_t count)
{
    HW_EACH_OF (task, tasks, count)
        HW_EACH_OF (inlining, task->inlinings, task->inlining_count) {
            remapping->olds[inlining->callee].inlined += inlining->calls;
            remapping->olds[inlining->callee].found_inlined += inlining->found;
        }

    HW_EACH_OF (task, tasks, count) {
        const struct hw_old_func *old = &remapping->olds[task->transfer.old];
        double left = 1;
        if (old->inlined && remapping->new_of[task->transfer.old] == task->transfer.new)
            left = HW_MAX(1 - old->inlined / old->graph.blocks[0].entered, 0);
        if (left)
            HW_TRY(hw_add_estimates(remapping, task->estimates, task->estimate_count, left));
    }
    return NULL;
}

hw_error *hw_transfer_funcs(struct hw_remapping *remapping,
                            const struct hw_func_transfer *transfers, size_t count,
                            bool follows_inlining)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct task) tasks = {0};
    HW_SCOPED(hw_vec_free) hw_u32_vec callees = {0};
    HW_EACH_OF (transfer, transfers, count)
        HW_TRY(hw_vec_push(&tasks, {*transfer}));
    struct aligning aligning = {remapping, tasks.at, follows_inlining};
    HW_TRY(hw_parallel_for(remapping->env, tasks.count, align_task, &aligning));
    hw_stage_done(remapping->env, "align the blocks");

    HW_EACH (task, &tasks)
        HW_EACH_OF (call, task->new_calls.at, task->new_calls.count)
            HW_TRY(hw_vec_push(&callees, call->callee));
    HW_TRY(hw_code_view_add(&remapping->code, &callees, remapping->env));
    aligning.seeks_inlining = false;
    HW_TRY(hw_parallel_for(remapping->env, tasks.count, align_task, &aligning));
    hw_stage_done(remapping->env, "align with callees inlined");
    return gather(remapping, tasks.at, tasks.count);
}

hw_error *hw_transfer_changed(struct hw_remapping *remapping)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_func_transfer) transfers = {0};
    for (uint32_t old = 0; old < remapping->old_count; old++) {
        uint32_t new_func = remapping->new_of[old];
        if (new_func != HW_NONE && !remapping->olds[old].is_unchanged &&
            remapping->olds[old].weight && remapping->code.cfgs->by_func[new_func]->block_count)
            HW_TRY(hw_vec_push(&transfers, {old, new_func, 1}));
    }
    return hw_transfer_funcs(remapping, transfers.at, transfers.count, true);
}
