// Aligns changed functions with their heirs, and deposits the runs on the new code.
//
// Code also moves between functions. Where an alignment shows stray calls, their callees are
// grafted on and the two are aligned once more.
#include "remap/strays.h"

#include <math.h>

static const float EFFORT = 1.2e6f; // pairs of blocks to compare, for a program's whole weight
static const float PASSED_CONFIDENCE = 0.2f;
enum { MIN_REACH = 24, MAX_PAIRS = 4 << 20 };

struct inlining {
    uint32_t callee;
    double calls;
    double found; // the callee's runs that were matched here
};

struct move {
    struct hw_func_transfer transfer;
    struct hw_strays old_strays, new_strays;
    bool is_done;

    struct hw_deposit *deposits;
    size_t deposit_count;
    struct inlining *inlinings;
    size_t inlining_count;
};

struct mover {
    struct hw_remapping *remapping;
    struct move *moves;
    bool seeks_strays;
};

static void alignment_free(struct hw_alignment *alignment)
{
    hw_vec_free(&alignment->steps);
}

// The n-th site of the old block that has no direct counterpart is the n-th indirect one of the
// new.
static hw_error *deposit_calls(const struct hw_alignment *alignment,
                               const struct hw_path_step *step, double runs,
                               hw_deposit_vec *deposits)
{
    const struct hw_shape_block *old = &alignment->old->blocks[step->old];
    const struct hw_shape_block *new = &alignment->new->blocks[step->new];
    uint32_t next = 0;
    HW_EACH_OF (site, new->calls, new->call_count) {
        if (site->callee != HW_NONE)
            continue;
        while (next < old->call_count && hw_is_only_target(old, next) && old->call_count > 1 &&
               hw_heir_of(alignment->remapping, old->calls[next].callee) != HW_NONE &&
               hw_block_calls(new, hw_heir_of(alignment->remapping, old->calls[next].callee)))
            next++;
        for (uint32_t first = next;
             next < old->call_count && old->calls[next].offset == old->calls[first].offset;
             next++) {
            const struct hw_shape_call *call = &old->calls[next];
            HW_TRY(hw_vec_push(deposits, {new->func, HW_DEPOSIT_CALL, new->id, site->offset,
                                          hw_heir_of(alignment->remapping, call->callee),
                                          .mispredict_rate = call->mispredict_rate,
                                          .amount = runs * call->odds}));
        }
    }
    return NULL;
}

static hw_error *deposit_step(const struct hw_alignment *alignment, const struct hw_path_step *step,
                              double scale, hw_deposit_vec *deposits)
{
    const struct hw_shape_block *block = &alignment->new->blocks[step->new];
    struct hw_deposit deposit = {
        .func = block->func, .block = block->id, .amount = step->amount * scale};
    switch (step->kind) {
    case HW_STEP_DROP:
        return NULL;
    case HW_STEP_ENTER:
        deposit.kind = HW_DEPOSIT_ENTER;
        break;
    case HW_STEP_MATCH:
        HW_TRY(deposit_calls(alignment, step, deposit.amount, deposits));
        deposit.kind = HW_DEPOSIT_RUN;
        deposit.confidence = step->confidence;
        break;
    case HW_STEP_PASS:
        deposit.kind = HW_DEPOSIT_RUN;
        deposit.confidence = PASSED_CONFIDENCE;
        break;
    case HW_STEP_LEAVE:
        deposit.kind = HW_DEPOSIT_LEAVE;
        break;
    case HW_STEP_EDGE:
        deposit.kind = HW_DEPOSIT_EDGE;
        deposit.item = step->edge;
        deposit.mispredict_rate = step->mispredict_rate;
        if (block->edges[step->edge].crossing == HW_OUT_OF_GUEST) {
            deposit.kind = HW_DEPOSIT_LEAVE;
        } else if (block->edges[step->edge].crossing == HW_INTO_GUEST) {
            deposit.kind = HW_DEPOSIT_ENTER;
            deposit.func = alignment->new->blocks[block->edges[step->edge].target].func;
            deposit.block = 0;
        }
        break;
    }
    return hw_vec_push(deposits, deposit);
}

// Tells the statistics what became of the function's own blocks.
static hw_error *account(const struct hw_alignment *alignment, struct hw_old_func *func,
                         uint32_t name)
{
    bool *is_counted = HW_NEED(hw_arena_new(alignment->scratch, bool, alignment->old->block_count));
    HW_EACH (step, &alignment->steps) {
        const struct hw_shape_block *block = &alignment->old->blocks[step->old];
        bool is_rest =
            block->is_seam && step->old && block[-1].func != name; // of a block that was cut
        if (block->func != name || is_rest ||
            (step->kind != HW_STEP_MATCH && step->kind != HW_STEP_DROP))
            continue;
        enum hw_block_match match =
            step->kind == HW_STEP_MATCH
                ? hw_likeness_reason(&alignment->likeness, step->old, step->new)
            : block->is_seam ? HW_BLOCK_BY_PLACE
                             : HW_BLOCK_BY_NONE;
        func->block_weights[match] += step->amount;
        func->block_counts[match] += !is_counted[step->old];
        is_counted[step->old] = true;
    }
    return NULL;
}

static hw_error *note_inlinings(const struct hw_alignment *alignment, struct hw_arena *arena,
                                struct move *move)
{
    const struct hw_shape *old = alignment->old;
    double *matched = HW_NEED(hw_arena_new(alignment->scratch, double, old->block_count));
    HW_EACH (step, &alignment->steps)
        if (step->kind == HW_STEP_MATCH)
            matched[step->old] += step->amount;

    HW_SCOPED(hw_vec_free) HW_VEC(struct inlining) inlinings = {0};
    for (uint32_t i = 0; i < old->block_count; i++) {
        const struct hw_shape_block *block = &old->blocks[i];
        if (block->edge_count && block->edges->crossing == HW_INTO_GUEST)
            HW_TRY(hw_vec_push(&inlinings, {block[1].func, block->runs}));
        else if (block->func != move->transfer.old)
            hw_vec_last(&inlinings)->found += matched[i];
    }
    move->inlinings = HW_NEED(hw_arena_copy_vec(arena, &inlinings));
    move->inlining_count = inlinings.count;
    return NULL;
}

static hw_error *finish(const struct hw_alignment *alignment, struct move *move, unsigned worker)
{
    struct hw_remapping *remapping = alignment->remapping;
    hw_deposit_vec *deposits = &remapping->workers[worker].deposits;
    move->is_done = true;
    deposits->count = 0;
    HW_EACH (step, &alignment->steps)
        HW_TRY(deposit_step(alignment, step, move->transfer.scale, deposits));
    move->deposit_count = deposits->count;
    move->deposits = HW_NEED(hw_arena_copy_vec(&remapping->workers[worker].kept, deposits));
    if (remapping->heirs[move->transfer.old] != move->transfer.new)
        return NULL;
    HW_TRY(note_inlinings(alignment, &remapping->workers[worker].kept, move));
    return account(alignment, &remapping->olds[move->transfer.old], move->transfer.old);
}

// The hotter a function is, the farther from their expected places its blocks are looked for.
static uint32_t choose_reach(const struct hw_shape *old, double share_per_run)
{
    uint32_t rows = 1;
    HW_EACH_OF (block, old->blocks, old->block_count)
        rows += block->runs > 0;
    double pairs = HW_MIN(EFFORT * sqrt(hw_shape_weight(old) * share_per_run), MAX_PAIRS);
    return (uint32_t)HW_MAX(pairs / rows, MIN_REACH);
}

static hw_error *align_move(void *context, size_t index, unsigned worker)
{
    struct mover *mover = context;
    struct hw_remapping *remapping = mover->remapping;
    struct move *move = &mover->moves[index];
    if (move->is_done)
        return NULL;
    struct hw_arena *scratch = hw_fresh_scratch(remapping, worker);
    struct hw_shape old = remapping->olds[move->transfer.old].shape, new;
    HW_TRY(hw_shape_from_code(&remapping->code, move->transfer.new, scratch, &new));
    HW_TRY(hw_graft_strays(remapping, move->old_strays, move->new_strays, scratch, &old, &new));

    HW_SCOPED(alignment_free) struct hw_alignment alignment = {remapping, &old, &new, scratch};
    uint32_t reach = choose_reach(&old, move->transfer.scale / remapping->weight);
    HW_TRY(hw_likeness_init(&alignment.likeness, &old, &new, &remapping->kinship, scratch));
    HW_TRY(hw_align(&alignment.likeness, reach, scratch, &alignment.steps));
    if (mover->seeks_strays && !old.has_samples) {
        HW_TRY(hw_find_strays(&alignment, &remapping->workers[worker].kept, &move->old_strays,
                              &move->new_strays));
        if (move->old_strays.count || move->new_strays.count)
            return NULL;
    }
    return finish(&alignment, move, worker);
}

// In the order of the moves, so that sums do not depend on the threads. The calls that now run in
// a function's callers are no longer its own.
static hw_error *gather(struct hw_remapping *remapping, const struct move *moves, size_t count)
{
    HW_EACH_OF (move, moves, count)
        HW_EACH_OF (inlining, move->inlinings, move->inlining_count) {
            remapping->olds[inlining->callee].inlined += inlining->calls;
            remapping->olds[inlining->callee].found_inlined += inlining->found;
        }

    HW_EACH_OF (move, moves, count) {
        const struct hw_old_func *old = &remapping->olds[move->transfer.old];
        double left = 1;
        if (old->inlined && remapping->heirs[move->transfer.old] == move->transfer.new)
            left = HW_MAX(1 - old->inlined / old->shape.blocks[0].entered, 0);
        if (left)
            HW_TRY(hw_add_deposits(remapping, move->deposits, move->deposit_count, left));
    }
    return NULL;
}

hw_error *hw_transfer_funcs(struct hw_remapping *remapping,
                            const struct hw_func_transfer *transfers, size_t count, bool may_graft)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct move) moves = {0};
    HW_SCOPED(hw_vec_free) hw_u32_vec guests = {0};
    HW_EACH_OF (transfer, transfers, count)
        HW_TRY(hw_vec_push(&moves, {*transfer}));
    struct mover mover = {remapping, moves.at, may_graft};
    HW_TRY(hw_parallel_for(remapping->env, moves.count, align_move, &mover));
    hw_stage_done(remapping->env, "align the blocks");

    HW_EACH (move, &moves)
        HW_EACH_OF (stray, move->new_strays.at, move->new_strays.count)
            HW_TRY(hw_vec_push(&guests, stray->callee));
    HW_TRY(hw_code_view_add(&remapping->code, &guests, remapping->env));
    mover.seeks_strays = false;
    HW_TRY(hw_parallel_for(remapping->env, moves.count, align_move, &mover));
    hw_stage_done(remapping->env, "align with callees grafted on");
    return gather(remapping, moves.at, moves.count);
}

hw_error *hw_transfer_changed(struct hw_remapping *remapping)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_func_transfer) transfers = {0};
    for (uint32_t old = 0; old < remapping->old_count; old++) {
        uint32_t heir = remapping->heirs[old];
        if (heir != HW_NONE && !remapping->olds[old].is_kept && remapping->olds[old].weight &&
            remapping->code.cfgs->by_func[heir]->block_count)
            HW_TRY(hw_vec_push(&transfers, {old, heir, 1}));
    }
    return hw_transfer_funcs(remapping, transfers.at, transfers.count, true);
}
