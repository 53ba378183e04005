// A computed goto has no edges in a CFG: it leaves the function, and its labels are entry points.
// In fdata it looks like any other jump, so a shape from there has to be given that form.
//
// Only a goto has more than two targets. Any other jump to one of those is taken for a goto too.
#include "remap/shape/shape.h"

static bool is_goto(const struct hw_shape_block *block, const bool *is_label)
{
    bool reaches_label = false, falls_through = false;
    HW_EACH_OF (edge, block->edges, block->edge_count) {
        reaches_label |= is_label[edge->target];
        falls_through |= edge->target == block->id + 1;
    }
    return block->edge_count > 2 || (reaches_label && !falls_through);
}

// Replaces the edges of `block` with an indirect call, and with entries at their targets.
static hw_error *open_goto(struct hw_shape *shape, struct hw_shape_block *block,
                           struct hw_arena *arena)
{
    HW_EACH_OF (edge, block->edges, block->edge_count) {
        shape->blocks[edge->target].entered += block->runs * edge->prob;
        shape->blocks[edge->target].is_entry = true;
    }
    block->edge_count = 0;
    struct hw_shape_call *calls =
        HW_NEED(hw_arena_new(arena, struct hw_shape_call, block->call_count + 1));
    memcpy(calls, block->calls, block->call_count * sizeof *calls);
    calls[block->call_count++] = (struct hw_shape_call){block->size, HW_NONE, .prob = 1};
    block->calls = calls;
    return NULL;
}

hw_error *hw_shape_open_gotos(struct hw_shape *shape, struct hw_arena *arena)
{
    shape->blocks =
        HW_NEED(hw_arena_copy(arena, shape->blocks, shape->block_count, sizeof *shape->blocks));
    bool *is_label = HW_NEED(hw_arena_new(arena, bool, shape->block_count));
    HW_EACH_OF (block, shape->blocks, shape->block_count)
        HW_EACH_OF (edge, block->edges, block->edge_count > 2 ? block->edge_count : 0)
            is_label[edge->target] = true;
    HW_EACH_OF (block, shape->blocks, shape->block_count)
        if (is_goto(block, is_label))
            HW_TRY(open_goto(shape, block, arena));
    return NULL;
}
