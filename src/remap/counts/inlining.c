// A call is unmatched if its block's partner does not make it, and the other version as a whole
// makes it less than half as often.
#include "remap/counts/inlining.h"

#include <math.h>

static const float NOTABLE_CALLS = 1e-5f; // their least share of all runs, to be worth following
enum { MAX_GROWTH = 4, SPARE_BLOCKS = 100 };

// How often each version calls a new function, or the old one that matches it.
struct call_totals {
    double old, new;
};

struct tally {
    struct hw_map by_callee;
    HW_VEC(struct call_totals) call_totals;
    double *new_runs;
    uint32_t *old_partners, *new_partners; // some block that each is matched with, or HW_NONE
};

static void tally_free(struct tally *tally)
{
    hw_map_free(&tally->by_callee);
    hw_vec_free(&tally->call_totals);
}

static hw_error *add_calls(struct tally *tally, uint32_t callee, double old, double new)
{
    uint32_t index = (uint32_t)tally->call_totals.count;
    HW_TRY(hw_map_add(&tally->by_callee, callee, &index));
    if (index == tally->call_totals.count)
        HW_TRY(hw_vec_push(&tally->call_totals, {0}));
    tally->call_totals.at[index].old += old;
    tally->call_totals.at[index].new += new;
    return NULL;
}

static hw_error *tally_calls(const struct hw_alignment *alignment, struct tally *tally)
{
    const struct hw_graph *old = alignment->old, *new = alignment->new;
    tally->new_runs = HW_NEED(hw_arena_new(alignment->scratch, double, new->block_count));
    tally->old_partners = HW_NEED(hw_arena_new(alignment->scratch, uint32_t, old->block_count));
    tally->new_partners = HW_NEED(hw_arena_new(alignment->scratch, uint32_t, new->block_count));
    memset(tally->old_partners, 0xff, old->block_count * sizeof(uint32_t));
    memset(tally->new_partners, 0xff, new->block_count * sizeof(uint32_t));
    HW_EACH (step, &alignment->steps) {
        if (step->kind == HW_STEP_MATCH || step->kind == HW_STEP_PASS)
            tally->new_runs[step->new] += step->amount;
        if (step->kind == HW_STEP_MATCH) {
            tally->old_partners[step->old] = step->new;
            tally->new_partners[step->new] = step->old;
        }
    }
    HW_EACH_OF (block, old->blocks, old->block_count)
        HW_EACH_OF (call, block->calls, block->runs ? block->call_count : 0)
            HW_TRY(add_calls(tally, hw_new_func_of(alignment->remapping, call->callee),
                             block->runs * call->prob, 0));
    for (uint32_t i = 0; i < new->block_count; i++)
        HW_EACH_OF (call, new->blocks[i].calls, tally->new_runs[i] ? new->blocks[i].call_count : 0)
            HW_TRY(add_calls(tally, call->callee, 0, tally->new_runs[i]));
    return NULL;
}

static struct call_totals calls_to(const struct tally *tally, uint32_t callee)
{
    return tally->call_totals.at[hw_map_get(&tally->by_callee, callee)];
}

static bool was_inlined(const struct hw_alignment *alignment, const struct tally *tally,
                        uint32_t id, uint32_t index)
{
    const struct hw_remapping *remapping = alignment->remapping;
    const struct hw_graph_block *block = &alignment->old->blocks[id];
    const struct hw_graph_call *call = &block->calls[index];
    if (call->callee == HW_NONE || call->callee == block->func || !hw_is_only_target(block, index))
        return false;
    const struct hw_old_func *callee = &remapping->olds[call->callee];
    if (callee->graph.block_count == 0 || !callee->graph.blocks[0].entered ||
        block->runs * call->prob * callee->weight / callee->graph.blocks[0].entered <
            NOTABLE_CALLS * remapping->weight)
        return false;
    uint32_t new_func = hw_new_func_of(remapping, call->callee), partner = tally->old_partners[id];
    if (partner != HW_NONE && (hw_block_calls(&alignment->new->blocks[partner], new_func) ||
                               hw_block_calls(&alignment->new->blocks[partner], HW_NONE)))
        return false;
    return new_func == HW_NONE || calls_to(tally, new_func).new < calls_to(tally, new_func).old / 2;
}

static bool was_outlined(const struct hw_alignment *alignment, const struct tally *tally,
                         uint32_t id, uint32_t index)
{
    const struct hw_remapping *remapping = alignment->remapping;
    const struct hw_graph_block *block = &alignment->new->blocks[id];
    uint32_t callee = block->calls[index].callee;
    if (callee == HW_NONE || callee == block->func || !tally->new_runs[id])
        return false;
    const struct hw_func *func = &remapping->binary->funcs.at[callee];
    if (func->kind == HW_FUNC_PLT ||
        tally->new_runs[id] * sqrt(func->size) < NOTABLE_CALLS * remapping->weight)
        return false;
    uint32_t old_func = remapping->old_of[callee], partner = tally->new_partners[id];
    if (old_func != HW_NONE && partner != HW_NONE &&
        hw_block_calls(&alignment->old->blocks[partner], old_func))
        return false;
    return calls_to(tally, callee).old < calls_to(tally, callee).new / 2;
}

typedef bool call_test(const struct hw_alignment *alignment, const struct tally *tally, uint32_t id,
                       uint32_t index);

static hw_error *list_calls(const struct hw_alignment *alignment, const struct tally *tally,
                            const struct hw_graph *graph, call_test *is_unmatched,
                            struct hw_arena *arena, struct hw_unmatched_calls *calls)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_unmatched_call) found = {0};
    for (uint32_t id = 0; id < graph->block_count; id++)
        for (uint32_t i = 0; i < graph->blocks[id].call_count; i++)
            if (is_unmatched(alignment, tally, id, i))
                HW_TRY(hw_vec_push(&found, {{id, i}, graph->blocks[id].calls[i].callee}));
    *calls = (struct hw_unmatched_calls){HW_NEED(hw_arena_copy_vec(arena, &found)), found.count};
    return NULL;
}

hw_error *hw_find_unmatched_calls(const struct hw_alignment *alignment, struct hw_arena *arena,
                                  struct hw_unmatched_calls *old, struct hw_unmatched_calls *new)
{
    HW_SCOPED(tally_free) struct tally tally = {0};
    HW_TRY(tally_calls(alignment, &tally));
    HW_TRY(list_calls(alignment, &tally, alignment->old, was_inlined, arena, old));
    return list_calls(alignment, &tally, alignment->new, was_outlined, arena, new);
}

// A callee cannot be much larger than the code on the other side that is to match it.
static hw_error *inline_calls(const struct hw_remapping *remapping, struct hw_unmatched_calls calls,
                              bool are_old, const struct hw_graph *other, struct hw_arena *arena,
                              struct hw_graph *graph)
{
    struct hw_inline_site *sites = HW_NEED(hw_arena_new(arena, struct hw_inline_site, calls.count));
    size_t count = 0, room = MAX_GROWTH * (size_t)other->position_count + SPARE_BLOCKS;
    HW_EACH_OF (call, calls.at, calls.count) {
        struct hw_graph *inlined = HW_NEED(hw_arena_new(arena, struct hw_graph, 1));
        if (are_old)
            *inlined = remapping->olds[call->callee].graph;
        else if (remapping->code.cfgs->by_func[call->callee]->block_count <= room)
            HW_TRY(hw_graph_from_code(&remapping->code, call->callee, arena, inlined));
        if (!inlined->block_count || inlined->block_count > room)
            continue;
        room -= inlined->block_count;
        sites[count] = call->site;
        sites[count++].inlined = inlined;
    }
    struct hw_graph caller = *graph;
    return count ? hw_graph_inline(&caller, sites, count, arena, graph) : NULL;
}

hw_error *hw_inline_unmatched_calls(const struct hw_remapping *remapping,
                                    struct hw_unmatched_calls old_calls,
                                    struct hw_unmatched_calls new_calls, struct hw_arena *arena,
                                    struct hw_graph *old, struct hw_graph *new)
{
    HW_TRY(inline_calls(remapping, old_calls, true, new, arena, old));
    return inline_calls(remapping, new_calls, false, old, arena, new);
}
