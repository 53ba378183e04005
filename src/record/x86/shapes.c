#include "record/x86/shapes.h"

#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

// In a virtual machine, the page faults and TLB misses of small pages cost more than decoding does.
hw_error *hw_shapes_new(struct hw_shapes **shapes)
{
    size_t size = hw_align_up(sizeof **shapes, HUGE_PAGE);
    HW_AUTO(free) struct hw_shapes *created = HW_NEED(aligned_alloc(HUGE_PAGE, size));
    memset(created->links, 0, sizeof created->links);
    created->last_node = created->op_count = 0;
    created->decoder = HW_NEED(hw_decoder_new());
    *shapes = HW_TAKE(created);
    return NULL;
}

void hw_shapes_free(struct hw_shapes *shapes)
{
    if (shapes)
        free(shapes->decoder);
    free(shapes);
}

const struct hw_op *hw_shapes_learn(struct hw_shapes *shapes, const uint8_t *code)
{
    if (shapes->op_count == HW_SHAPE_OPS ||
        shapes->last_node + HW_LONGEST_INSTRUCTION >= HW_SHAPE_NODES) {
        memset(shapes->links, 0, sizeof shapes->links);
        shapes->last_node = shapes->op_count = 0;
    }
    struct hw_op *op = &shapes->ops[shapes->op_count];
    if (!hw_decode_op(shapes->decoder, code, op))
        return NULL;
    uint16_t *link = &shapes->links[code[0]][0];
    for (unsigned i = 1; i < op->shape_length; i++) {
        if (!*link)
            *link = (uint16_t)++shapes->last_node;
        assert(*link < HW_SHAPE_NODES); // no shape is the start of another
        link = &shapes->links[code[i]][*link];
    }
    *link = (uint16_t)(HW_SHAPE_NODES + shapes->op_count++);
    return hw_op_at(shapes, code);
}
