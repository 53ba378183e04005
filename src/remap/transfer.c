// Aligns changed functions with their heirs, and deposits the runs on the new code.
//
// Code also moves between functions. A hot call that only one of the two versions makes is a sign
// of inlining or outlining, so its callee is grafted on there, and the two are aligned again.
#include "remap/state.h"

#include "remap/align.h"

#include <math.h>

static const float NOTABLE_CALLS = 1e-5f; // their least share of all runs, to be worth a graft
static const float EFFORT = 2e6f; // pairs of blocks to compare, for a program's whole weight
static const float PASSED_CONFIDENCE = 0.2f;
enum { GRAFTING_ROUNDS = 1, MIN_REACH = 24, MAX_PAIRS = 4 << 20, MAX_GROWTH = 4, GUEST_ROOM = 100 };

// A call that the other version does not make. The graft has no guest yet.
struct stray {
    struct hw_graft graft;
    uint32_t callee;
};

struct strays {
    struct stray *at;
    size_t count;
};

struct inlining {
    uint32_t callee;
    double calls;
};

struct move {
    struct hw_transfer transfer;
    struct hw_shape old, new; // `new` has no blocks until they are needed twice
    struct strays old_strays, new_strays;
    bool is_done;

    unsigned worker; // which holds the deposits
    size_t first_deposit, deposit_count;
    struct inlining *inlinings;
    size_t inlining_count;
};

struct mover {
    struct hw_remapping *remapping;
    struct move *moves;
    bool may_graft;
};

// Two shapes and the steps that join them.
struct alignment {
    struct hw_remapping *remapping;
    struct hw_likeness likeness;
    const struct hw_shape *old, *new;
    hw_step_vec steps;
    struct hw_arena *scratch;
};

static void alignment_free(struct alignment *alignment)
{
    hw_vec_free(&alignment->steps);
}

static bool calls(const struct hw_shape_block *block, uint32_t callee)
{
    HW_EACH_OF (call, block->calls, block->call_count)
        if (call->callee == callee)
            return true;
    return false;
}

static uint32_t heir_of(const struct hw_remapping *remapping, const struct hw_shape_call *call)
{
    return call->callee == HW_NONE ? HW_NONE : remapping->heirs[call->callee];
}

static bool is_only_target(const struct hw_shape_block *block, uint32_t i)
{
    return (i == 0 || block->calls[i - 1].offset != block->calls[i].offset) &&
           (i + 1 == block->call_count || block->calls[i + 1].offset != block->calls[i].offset);
}

// How often each version calls a new function, or its ancestor.
struct traffic {
    double old, new;
};

struct census {
    struct hw_map by_callee;
    HW_VEC(struct traffic) traffic;
    double *new_runs;
    uint32_t *old_partners, *new_partners; // some block that each is matched with, or HW_NONE
};

static void census_free(struct census *census)
{
    hw_map_free(&census->by_callee);
    hw_vec_free(&census->traffic);
}

static hw_error *add_traffic(struct census *census, uint32_t callee, double old, double new)
{
    uint32_t index = (uint32_t)census->traffic.count;
    HW_TRY(hw_map_add(&census->by_callee, callee, &index));
    if (index == census->traffic.count)
        HW_TRY(hw_vec_push(&census->traffic, {0}));
    census->traffic.at[index].old += old;
    census->traffic.at[index].new += new;
    return NULL;
}

static hw_error *take_census(const struct alignment *alignment, struct census *census)
{
    const struct hw_shape *old = alignment->old, *new = alignment->new;
    census->new_runs = HW_NEED(hw_arena_new(alignment->scratch, double, new->block_count));
    census->old_partners = HW_NEED(hw_arena_new(alignment->scratch, uint32_t, old->block_count));
    census->new_partners = HW_NEED(hw_arena_new(alignment->scratch, uint32_t, new->block_count));
    memset(census->old_partners, 0xff, old->block_count * sizeof(uint32_t));
    memset(census->new_partners, 0xff, new->block_count * sizeof(uint32_t));
    HW_EACH (step, &alignment->steps) {
        if (step->kind == HW_STEP_MATCH || step->kind == HW_STEP_PASS)
            census->new_runs[step->new] += step->amount;
        if (step->kind == HW_STEP_MATCH) {
            census->old_partners[step->old] = step->new;
            census->new_partners[step->new] = step->old;
        }
    }
    HW_EACH_OF (block, old->blocks, old->block_count)
        HW_EACH_OF (call, block->calls, block->runs ? block->call_count : 0)
            HW_TRY(add_traffic(census, heir_of(alignment->remapping, call),
                               block->runs * call->odds, 0));
    for (uint32_t i = 0; i < new->block_count; i++)
        HW_EACH_OF (call, new->blocks[i].calls, census->new_runs[i] ? new->blocks[i].call_count : 0)
            HW_TRY(add_traffic(census, call->callee, 0, census->new_runs[i]));
    return NULL;
}

static struct traffic traffic_to(const struct census *census, uint32_t callee)
{
    return census->traffic.at[hw_map_get(&census->by_callee, callee)];
}

static bool is_old_stray(const struct alignment *alignment, const struct census *census,
                         uint32_t id, uint32_t index)
{
    const struct hw_remapping *remapping = alignment->remapping;
    const struct hw_shape_block *block = &alignment->old->blocks[id];
    const struct hw_shape_call *call = &block->calls[index];
    if (call->callee == HW_NONE || call->callee == block->func || !is_only_target(block, index))
        return false;
    const struct hw_old_func *callee = &remapping->olds[call->callee];
    if (callee->shape.block_count == 0 || !callee->shape.blocks[0].entered ||
        block->runs * call->odds * callee->weight / callee->shape.blocks[0].entered <
            NOTABLE_CALLS * remapping->weight)
        return false;
    uint32_t heir = heir_of(remapping, call), partner = census->old_partners[id];
    if (partner != HW_NONE && (calls(&alignment->new->blocks[partner], heir) ||
                               calls(&alignment->new->blocks[partner], HW_NONE)))
        return false;
    return heir == HW_NONE || traffic_to(census, heir).new < traffic_to(census, heir).old / 2;
}

static bool is_new_stray(const struct alignment *alignment, const struct census *census,
                         uint32_t id, uint32_t index)
{
    const struct hw_remapping *remapping = alignment->remapping;
    const struct hw_shape_block *block = &alignment->new->blocks[id];
    uint32_t callee = block->calls[index].callee;
    if (callee == HW_NONE || callee == block->func || !census->new_runs[id])
        return false;
    const struct hw_func *func = &remapping->binary->funcs.at[callee];
    if (func->kind == HW_FUNC_PLT ||
        census->new_runs[id] * sqrt(func->size) < NOTABLE_CALLS * remapping->weight)
        return false;
    uint32_t ancestor = remapping->ancestors[callee], partner = census->new_partners[id];
    if (ancestor != HW_NONE && partner != HW_NONE &&
        calls(&alignment->old->blocks[partner], ancestor))
        return false;
    return traffic_to(census, callee).old < traffic_to(census, callee).new / 2;
}

typedef bool stray_test(const struct alignment *alignment, const struct census *census, uint32_t id,
                        uint32_t index);

static hw_error *list_strays(const struct alignment *alignment, const struct census *census,
                             const struct hw_shape *shape, stray_test *is_stray,
                             struct hw_arena *arena, struct strays *strays)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct stray) found = {0};
    for (uint32_t id = 0; id < shape->block_count; id++)
        for (uint32_t i = 0; i < shape->blocks[id].call_count; i++)
            if (is_stray(alignment, census, id, i))
                HW_TRY(hw_vec_push(&found, {{id, i}, shape->blocks[id].calls[i].callee}));
    *strays = (struct strays){HW_NEED(hw_arena_copy_vec(arena, &found)), found.count};
    return NULL;
}

static hw_error *find_strays(const struct alignment *alignment, struct hw_arena *arena,
                             struct move *move)
{
    HW_SCOPED(census_free) struct census census = {0};
    HW_TRY(take_census(alignment, &census));
    HW_TRY(list_strays(alignment, &census, alignment->old, is_old_stray, arena, &move->old_strays));
    return list_strays(alignment, &census, alignment->new, is_new_stray, arena, &move->new_strays);
}

// A guest cannot be much larger than the code on the other side that is to match it.
static hw_error *graft_strays(struct hw_remapping *remapping, struct strays strays, bool are_old,
                              const struct hw_shape *other, struct hw_arena *arena,
                              struct hw_shape *shape)
{
    struct hw_graft *grafts = HW_NEED(hw_arena_new(arena, struct hw_graft, strays.count));
    size_t count = 0, room = MAX_GROWTH * (size_t)other->position_count + GUEST_ROOM;
    HW_EACH_OF (stray, strays.at, strays.count) {
        struct hw_shape *guest = HW_NEED(hw_arena_new(arena, struct hw_shape, 1));
        if (are_old)
            *guest = remapping->olds[stray->callee].shape;
        else if (remapping->code.cfgs->by_func[stray->callee]->block_count <= room)
            HW_TRY(hw_shape_from_code(&remapping->code, stray->callee, arena, guest));
        if (!guest->block_count || guest->block_count > room)
            continue;
        room -= guest->block_count;
        grafts[count] = stray->graft;
        grafts[count++].guest = guest;
    }
    struct hw_shape host = *shape;
    return count ? hw_shape_graft(&host, grafts, count, arena, shape) : NULL;
}

// The n-th site of the old block that has no direct counterpart is the n-th indirect one of the
// new.
static hw_error *deposit_calls(const struct alignment *alignment, const struct hw_step *step,
                               struct hw_deposit deposit, hw_deposit_vec *deposits)
{
    const struct hw_shape_block *old = &alignment->old->blocks[step->old];
    const struct hw_shape_block *new = &alignment->new->blocks[step->new];
    uint32_t next = 0;
    HW_EACH_OF (site, new->calls, new->call_count) {
        if (site->callee != HW_NONE)
            continue;
        while (next < old->call_count && is_only_target(old, next) && old->call_count > 1 &&
               heir_of(alignment->remapping, &old->calls[next]) != HW_NONE &&
               calls(new, heir_of(alignment->remapping, &old->calls[next])))
            next++;
        for (uint32_t first = next;
             next < old->call_count && old->calls[next].offset == old->calls[first].offset;
             next++) {
            const struct hw_shape_call *call = &old->calls[next];
            HW_TRY(hw_vec_push(deposits, {new->func, HW_DEPOSIT_CALL, new->id, site->offset,
                                          heir_of(alignment->remapping, call),
                                          .mispredict_rate = call->mispredict_rate,
                                          .amount = deposit.amount * call->odds}));
        }
    }
    return NULL;
}

static hw_error *deposit_step(const struct alignment *alignment, const struct hw_step *step,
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
        HW_TRY(deposit_calls(alignment, step, deposit, deposits));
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
static hw_error *account(const struct alignment *alignment, struct hw_old_func *func, uint32_t name)
{
    bool *is_counted = HW_NEED(hw_arena_new(alignment->scratch, bool, alignment->old->block_count));
    HW_EACH (step, &alignment->steps) {
        const struct hw_shape_block *block = &alignment->old->blocks[step->old];
        bool is_rest =
            step->old && block[-1].edge_count && block[-1].func != name && block->is_seam;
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

static hw_error *note_inlinings(const struct hw_shape *old, struct hw_arena *arena, struct move *move)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct inlining) inlinings = {0};
    HW_EACH_OF (block, old->blocks, old->block_count)
        if (block->edge_count && block->edges->crossing == HW_INTO_GUEST)
            HW_TRY(hw_vec_push(&inlinings, {old->blocks[block->edges->target].func, block->runs}));
    move->inlinings = HW_NEED(hw_arena_copy_vec(arena, &inlinings));
    move->inlining_count = inlinings.count;
    return NULL;
}

static hw_error *finish(const struct alignment *alignment, struct move *move, unsigned worker)
{
    struct hw_remapping *remapping = alignment->remapping;
    hw_deposit_vec *deposits = &remapping->workers[worker].deposits;
    move->is_done = true;
    move->worker = worker;
    move->first_deposit = deposits->count;
    HW_EACH (step, &alignment->steps)
        HW_TRY(deposit_step(alignment, step, move->transfer.scale, deposits));
    move->deposit_count = deposits->count - move->first_deposit;
    if (remapping->heirs[move->transfer.old] != move->transfer.new)
        return NULL;
    HW_TRY(note_inlinings(alignment->old, &remapping->workers[worker].kept, move));
    return account(alignment, &remapping->olds[move->transfer.old], move->transfer.old);
}

// The hotter a function is, the farther from their expected places its blocks are looked for.
static uint32_t choose_reach(const struct hw_remapping *remapping, const struct move *move)
{
    uint32_t rows = 1;
    HW_EACH_OF (block, move->old.blocks, move->old.block_count)
        rows += block->runs > 0;
    double share = hw_shape_weight(&move->old) * move->transfer.scale / remapping->weight;
    double pairs = HW_MIN(EFFORT * sqrt(share), MAX_PAIRS);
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
    struct hw_arena *kept = &remapping->workers[worker].kept;
    bool grafts = move->old_strays.count || move->new_strays.count;
    if (!move->new.block_count)
        HW_TRY(hw_shape_from_code(&remapping->code, move->transfer.new, grafts ? kept : scratch,
                                  &move->new));
    HW_TRY(graft_strays(remapping, move->old_strays, true, &move->new, kept, &move->old));
    HW_TRY(graft_strays(remapping, move->new_strays, false, &move->old, kept, &move->new));

    HW_SCOPED(alignment_free)
    struct alignment alignment = {remapping, .old = &move->old, .new = &move->new,
                                  .scratch = scratch};
    HW_TRY(hw_likeness_init(&alignment.likeness, &move->old, &move->new, &remapping->kinship,
                            scratch));
    HW_TRY(hw_align(&alignment.likeness, choose_reach(remapping, move), scratch, &alignment.steps));

    move->old_strays = move->new_strays = (struct strays){0};
    if (mover->may_graft && !move->old.has_samples)
        HW_TRY(find_strays(&alignment, kept, move));
    if (!move->old_strays.count && !move->new_strays.count)
        return finish(&alignment, move, worker);
    if (!grafts)
        move->new.block_count = 0; // it was in the scratch arena
    return NULL;
}

// In the order of the moves, so that sums do not depend on the threads. The calls that now run in
// a function's callers are no longer its own.
static hw_error *gather(struct hw_remapping *remapping, const struct move *moves, size_t count)
{
    HW_EACH_OF (move, moves, count)
        HW_EACH_OF (inlining, move->inlinings, move->inlining_count)
            remapping->olds[inlining->callee].inlined += inlining->calls;

    HW_EACH_OF (move, moves, count) {
        const struct hw_old_func *old = &remapping->olds[move->transfer.old];
        double left = 1;
        if (old->inlined && remapping->heirs[move->transfer.old] == move->transfer.new)
            left = HW_MAX(1 - old->inlined / old->shape.blocks[0].entered, 0);
        const hw_deposit_vec *deposits = &remapping->workers[move->worker].deposits;
        HW_EACH_OF (deposit, deposits->at + move->first_deposit, move->deposit_count) {
            deposit->amount *= left;
            if (left && !hw_counts_of(&remapping->counts, deposit->func))
                HW_TRY(hw_vec_push(&remapping->deposits, *deposit));
        }
    }
    HW_EACH_OF (worker, remapping->workers, hw_thread_count(remapping->env))
        hw_vec_free(&worker->deposits);
    return NULL;
}

hw_error *hw_transfer(struct hw_remapping *remapping, const struct hw_transfer *transfers, size_t count, int grafting_rounds)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct move) moves = {0};
    HW_EACH_OF (transfer, transfers, count)
        HW_TRY(hw_vec_push(&moves, {*transfer, remapping->olds[transfer->old].shape}));
    for (int round = 0; round <= grafting_rounds; round++) {
        HW_SCOPED(hw_vec_free) hw_u32_vec guests = {0};
        HW_EACH (move, &moves)
            HW_EACH_OF (stray, move->new_strays.at, move->new_strays.count)
                HW_TRY(hw_vec_push(&guests, stray->callee));
        HW_TRY(hw_code_view_add(&remapping->code, &guests, remapping->env));
        struct mover mover = {remapping, moves.at, round < grafting_rounds};
        HW_TRY(hw_parallel_for(remapping->env, moves.count, align_move, &mover));
    }
    return gather(remapping, moves.at, moves.count);
}

hw_error *hw_transfer_changed(struct hw_remapping *remapping)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_transfer) transfers = {0};
    for (uint32_t old = 0; old < remapping->old_count; old++) {
        uint32_t heir = remapping->heirs[old];
        if (heir != HW_NONE && !remapping->olds[old].is_kept && remapping->olds[old].weight &&
            remapping->code.cfgs->by_func[heir]->block_count)
            HW_TRY(hw_vec_push(&transfers, {old, heir, 1}));
    }
    return hw_transfer(remapping, transfers.at, transfers.count, GRAFTING_ROUNDS);
}
