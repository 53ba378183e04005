// Decoding costs thirty times as much as executing, and a large program seldom runs the same
// instruction in two bursts. But its millions of instructions have only some thousands of shapes:
// the bytes before the displacement and the immediate. So ops are cached in a trie of shapes, and
// filled in with each instruction's own numbers. As addresses play no part, one cache serves every
// process, and code that is unmapped or rewritten needs no invalidation.
#pragma once

#include "record/x86/decode.h"

enum {
    // A full cache starts afresh. The odd number of cache lines keeps rows out of each other's sets.
    HW_SHAPE_NODES = 127 * 32,
    HW_SHAPE_OPS = 1 << 15,
    HW_FETCH_SIZE = HW_LONGEST_INSTRUCTION + 8,
};

// A link is 0 for none, the index of a node, or HW_SHAPE_NODES plus the index of an op. Links are
// grouped by byte, not by node, because few bytes are common, so few cache lines are.
struct hw_shapes {
    uint16_t links[256][HW_SHAPE_NODES]; // node 0 is the root
    struct hw_op ops[HW_SHAPE_OPS];
    unsigned last_node, op_count;
    struct hw_decoder *decoder;
};

hw_error *hw_shapes_new(struct hw_shapes **shapes);
void hw_shapes_free(struct hw_shapes *shapes);

const struct hw_op *hw_shapes_learn(struct hw_shapes *shapes, const uint8_t *code);

static inline void hw_fill_field(struct hw_op *op, struct hw_field field, const uint8_t *code)
{
    uint64_t bits = hw_load64(code + field.offset) << field.unused_bits;
    uint64_t extended = (uint64_t)((int64_t)bits >> field.unused_bits);
    extended &= UINT64_MAX >> field.cleared_bits;
    memcpy((char *)op + field.kept_at, &extended, sizeof extended);
}

// The instruction that `code` starts with, good until the next call; or NULL if there is none.
// HW_FETCH_SIZE bytes must be readable.
static inline const struct hw_op *hw_op_at(struct hw_shapes *shapes, const uint8_t *code)
{
    unsigned link = 0;
    for (const uint8_t *byte = code; link < HW_SHAPE_NODES; byte++)
        if (!(link = shapes->links[*byte][link]))
            return hw_shapes_learn(shapes, code);
    struct hw_op *op = &shapes->ops[link - HW_SHAPE_NODES];
    hw_fill_field(op, op->displacement, code);
    hw_fill_field(op, op->immediate, code);
    return op;
}
