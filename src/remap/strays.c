// A call is astray if its block's partner does not make it, and the other version as a whole makes
// it less than half as often.
#include "remap/strays.h"

#include <math.h>

static const float NOTABLE_CALLS = 1e-5f; // their least share of all runs, to be worth a graft
enum { MAX_GROWTH = 4, GUEST_ROOM = 100 };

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

static hw_error *take_census(const struct hw_alignment *alignment, struct census *census)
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
            HW_TRY(add_traffic(census, hw_heir_of(alignment->remapping, call->callee),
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

static bool is_old_stray(const struct hw_alignment *alignment, const struct census *census,
                         uint32_t id, uint32_t index)
{
    const struct hw_remapping *remapping = alignment->remapping;
    const struct hw_shape_block *block = &alignment->old->blocks[id];
    const struct hw_shape_call *call = &block->calls[index];
    if (call->callee == HW_NONE || call->callee == block->func || !hw_is_only_target(block, index))
        return false;
    const struct hw_old_func *callee = &remapping->olds[call->callee];
    if (callee->shape.block_count == 0 || !callee->shape.blocks[0].entered ||
        block->runs * call->odds * callee->weight / callee->shape.blocks[0].entered <
            NOTABLE_CALLS * remapping->weight)
        return false;
    uint32_t heir = hw_heir_of(remapping, call->callee), partner = census->old_partners[id];
    if (partner != HW_NONE && (hw_block_calls(&alignment->new->blocks[partner], heir) ||
                               hw_block_calls(&alignment->new->blocks[partner], HW_NONE)))
        return false;
    return heir == HW_NONE || traffic_to(census, heir).new < traffic_to(census, heir).old / 2;
}

static bool is_new_stray(const struct hw_alignment *alignment, const struct census *census,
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
        hw_block_calls(&alignment->old->blocks[partner], ancestor))
        return false;
    return traffic_to(census, callee).old < traffic_to(census, callee).new / 2;
}

typedef bool stray_test(const struct hw_alignment *alignment, const struct census *census,
                        uint32_t id, uint32_t index);

static hw_error *list_strays(const struct hw_alignment *alignment, const struct census *census,
                             const struct hw_shape *shape, stray_test *is_stray,
                             struct hw_arena *arena, struct hw_strays *strays)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct hw_stray) found = {0};
    for (uint32_t id = 0; id < shape->block_count; id++)
        for (uint32_t i = 0; i < shape->blocks[id].call_count; i++)
            if (is_stray(alignment, census, id, i))
                HW_TRY(hw_vec_push(&found, {{id, i}, shape->blocks[id].calls[i].callee}));
    *strays = (struct hw_strays){HW_NEED(hw_arena_copy_vec(arena, &found)), found.count};
    return NULL;
}

hw_error *hw_find_strays(const struct hw_alignment *alignment, struct hw_arena *arena,
                         struct hw_strays *old, struct hw_strays *new)
{
    HW_SCOPED(census_free) struct census census = {0};
    HW_TRY(take_census(alignment, &census));
    HW_TRY(list_strays(alignment, &census, alignment->old, is_old_stray, arena, old));
    return list_strays(alignment, &census, alignment->new, is_new_stray, arena, new);
}

// A guest cannot be much larger than the code on the other side that is to match it.
static hw_error *graft_side(const struct hw_remapping *remapping, struct hw_strays strays,
                            bool are_old, const struct hw_shape *other, struct hw_arena *arena,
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

hw_error *hw_graft_strays(const struct hw_remapping *remapping, struct hw_strays old_strays,
                          struct hw_strays new_strays, struct hw_arena *arena, struct hw_shape *old,
                          struct hw_shape *new)
{
    HW_TRY(graft_side(remapping, old_strays, true, new, arena, old));
    return graft_side(remapping, new_strays, false, old, arena, new);
}
