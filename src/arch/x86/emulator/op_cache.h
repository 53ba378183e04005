// Decoding costs twenty times as much as executing, and a large program seldom runs the same
// instruction in two bursts. But its millions of instructions have only some thousands of shapes:
// the bytes before the displacement and the immediate. So ops are cached by shape, and filled in
// with each instruction's own numbers. As addresses play no part, one cache serves every process,
// and code that is unmapped or rewritten needs no invalidation.
#pragma once

#include "arch/x86/emulator/decode.h"

enum {
    HW_SHAPE_BITS = 13,
    HW_SHAPE_SLOTS = 1 << HW_SHAPE_BITS,
    HW_LONGEST_SHAPE = 6, // the few longer ones are decoded each time
    HW_FETCH_SIZE = HW_LONGEST_INSTRUCTION + 8,
};

struct hw_shapes {
    uint64_t slots[HW_SHAPE_SLOTS]; // a shape's key above the index of its op; 0 if empty
    struct hw_emu_op ops[HW_SHAPE_SLOTS / 2];
    unsigned op_count; // a full cache starts afresh
    struct hw_decoder *decoder;
};

hw_error *hw_shapes_new(struct hw_shapes **shapes);
void hw_shapes_free(struct hw_shapes *shapes);

// The instruction that `code` starts with, good until the next call; or NULL if there is none.
// HW_FETCH_SIZE bytes must be readable.
const struct hw_emu_op *hw_shapes_op_at(struct hw_shapes *shapes, const uint8_t *code);
