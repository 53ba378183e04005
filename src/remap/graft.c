// Inlining on paper. When a call is in one version of a function and the callee's code is in the
// other, grafting the callee onto the first makes the two alike again.
//
// The block of the call is cut in two, and the guest's blocks go between the halves.
#include "remap/shape.h"

struct grafter {
    struct hw_shape *shape;
    struct hw_arena *arena;
    uint32_t shift; // the positions that guests have taken so far
};

static struct hw_shape_block *append(struct grafter *grafter, const struct hw_shape_block *block,
                                     uint32_t position)
{
    struct hw_shape_block *copy = &grafter->shape->blocks[grafter->shape->block_count++];
    *copy = *block;
    copy->position = position;
    return copy;
}

static hw_error *lead_on(struct grafter *grafter, struct hw_shape_block *block, uint32_t target,
                         enum hw_crossing crossing)
{
    block->edges = HW_NEED(hw_arena_new(grafter->arena, struct hw_shape_edge, 1));
    block->edges[0] = (struct hw_shape_edge){.target = target, .odds = 1, .crossing = crossing};
    block->edge_count = 1;
    block->is_seam = true;
    return NULL;
}

static hw_error *own_edges(struct grafter *grafter, struct hw_shape_block *block)
{
    block->edges = HW_NEED(
        hw_arena_copy(grafter->arena, block->edges, block->edge_count, sizeof *block->edges));
    return NULL;
}

static hw_error *append_guest(struct grafter *grafter, const struct hw_shape *guest,
                              uint32_t position, double calls)
{
    uint32_t first = grafter->shape->block_count;
    double scale = guest->blocks[0].entered ? calls / guest->blocks[0].entered : 0;
    HW_EACH_OF (original, guest->blocks, guest->block_count) {
        struct hw_shape_block *block = append(grafter, original, position + original->position);
        block->runs *= scale;
        block->entered = original == guest->blocks ? 0 : block->entered * scale;
        block->is_entry = false;
        block->is_seam = original == guest->blocks;
        HW_TRY(own_edges(grafter, block));
        HW_EACH_OF (edge, block->edges, block->edge_count)
            if (edge->target != HW_NONE)
                edge->target += first;
        if (!block->edge_count)
            HW_TRY(lead_on(grafter, block, first + guest->block_count, HW_OUT_OF_GUEST));
    }
    return NULL;
}

// Ends the last block, which is what is left of `host`, at the call. Appends the guest, and then
// the rest of the block.
static hw_error *cut(struct grafter *grafter, const struct hw_shape_block *host,
                     const struct hw_graft *graft)
{
    struct hw_shape_block *head = &grafter->shape->blocks[grafter->shape->block_count - 1];
    struct hw_shape_block rest = *head;
    struct hw_shape_call *call = &host->calls[graft->call];
    head->call_count = (uint32_t)(call - head->calls);
    HW_TRY(lead_on(grafter, head, grafter->shape->block_count, HW_INTO_GUEST));
    HW_TRY(append_guest(grafter, graft->guest, head->position + 1, host->runs * call->odds));

    grafter->shift += graft->guest->position_count + 1;
    rest.calls = call + 1;
    rest.call_count = host->call_count - graft->call - 1;
    rest.entered = 0;
    rest.is_entry = false;
    rest.is_seam = true;
    append(grafter, &rest, host->position + grafter->shift);
    return NULL;
}

hw_error *hw_shape_graft(const struct hw_shape *host, const struct hw_graft *grafts, size_t count,
                         struct hw_arena *arena, struct hw_shape *shape)
{
    uint32_t *moved_to = HW_NEED(hw_arena_new(arena, uint32_t, host->block_count));
    uint32_t block_count = 0;
    for (uint32_t i = 0, next = 0; i < host->block_count; i++)
        for (moved_to[i] = block_count++; next < count && grafts[next].block == i; next++)
            block_count += grafts[next].guest->block_count + 1;

    *shape = *host;
    shape->blocks = HW_NEED(hw_arena_new(arena, struct hw_shape_block, block_count));
    shape->block_count = 0;
    struct grafter grafter = {shape, arena};
    for (uint32_t i = 0, next = 0; i < host->block_count; i++) {
        const struct hw_shape_block *original = &host->blocks[i];
        struct hw_shape_block *block =
            append(&grafter, original, original->position + grafter.shift);
        HW_TRY(own_edges(&grafter, block));
        HW_EACH_OF (edge, block->edges, block->edge_count)
            if (edge->target != HW_NONE)
                edge->target = moved_to[edge->target];
        for (; next < count && grafts[next].block == i; next++)
            HW_TRY(cut(&grafter, original, &grafts[next]));
    }
    shape->position_count += grafter.shift;
    return NULL;
}
