// Decoding costs twenty times as much as executing, and a large program seldom runs the same
// instruction in two bursts. But its millions of instructions have only some thousands of shapes:
// the bytes before the displacement and the immediate. So ops are cached by shape, and filled in
// with each instruction's own numbers. As addresses play no part, one cache serves every process,
// and code that is unmapped or rewritten needs no invalidation.
#pragma once

#include "record/x86/decode.h"

enum {
    HW_SHAPE_BITS = 15,
    HW_SHAPE_SLOTS = 1 << HW_SHAPE_BITS,
    HW_LONGEST_SHAPE = 6, // the few longer ones are decoded each time
    HW_FETCH_SIZE = HW_LONGEST_INSTRUCTION + 8,
};

struct hw_shapes {
    uint64_t slots[HW_SHAPE_SLOTS]; // a shape's key above the index of its op; 0 if empty
    bool has_modrm[2][256];         // by escape and opcode, as far as it has been seen
    struct hw_emu_op ops[HW_SHAPE_SLOTS / 2];
    unsigned op_count; // a full cache starts afresh
    struct hw_decoder *decoder;
};

hw_error *hw_shapes_new(struct hw_shapes **shapes);
void hw_shapes_free(struct hw_shapes *shapes);

// Draws the most used part into the CPU's caches, which takes far less time at once than on demand.
void hw_shapes_warm(const struct hw_shapes *shapes);

// The low `length` bytes of `word`, below a bit that marks their end.
static inline uint64_t hw_shape_key(uint64_t word, unsigned length)
{
    uint64_t end = (uint64_t)1 << 8 * length;
    return (word & (end - 1)) | end;
}

static inline size_t hw_shape_slot(uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> (64 - HW_SHAPE_BITS);
}

// Only a hint, but right for most instructions. It has no branches, which could not be predicted.
static inline unsigned hw_guess_shape_length(const struct hw_shapes *shapes, uint64_t word)
{
    unsigned rex = (word & 0xf0) == 0x40;
    word >>= 8 * rex;
    unsigned escape = (word & 0xff) == 0x0f;
    word >>= 8 * escape;
    unsigned modrm = shapes->has_modrm[escape][word & 0xff];
    unsigned sib = modrm & ((word & 0x0700) == 0x0400) & ((word & 0xc000) != 0xc000);
    return rex + escape + 1 + modrm + sib;
}

struct hw_emu_op *hw_shapes_search(struct hw_shapes *shapes, const uint8_t *code);

static inline void hw_fill_field(struct hw_emu_op *op, struct hw_field field, const uint8_t *code)
{
    uint64_t bits = hw_load64(code + field.offset) << field.unused_bits;
    uint64_t extended = (uint64_t)((int64_t)bits >> field.unused_bits);
    extended &= UINT64_MAX >> field.cleared_bits;
    memcpy((char *)op + field.kept_at, &extended, sizeof extended);
}

// The op that `code` starts with if that is found at once, else NULL. A lookup waits for memory
// twice, so this is done an instruction ahead. It reads 8 bytes.
static inline struct hw_emu_op *hw_peek_op(struct hw_shapes *shapes, const uint8_t *code)
{
    uint64_t word = hw_load64(code), key = hw_shape_key(word, hw_guess_shape_length(shapes, word));
    uint64_t slot = shapes->slots[hw_shape_slot(key)];
    struct hw_emu_op *op = &shapes->ops[slot % HW_SHAPE_SLOTS];
    __builtin_prefetch(op);
    return (struct hw_emu_op *)((uintptr_t)op & -(uintptr_t)(slot / HW_SHAPE_SLOTS == key));
}

// The instruction that `code` starts with, good until the next call; or NULL if there is none.
// HW_FETCH_SIZE bytes must be readable.
static inline const struct hw_emu_op *hw_shapes_op_at(struct hw_shapes *shapes, const uint8_t *code,
                                                      struct hw_emu_op *peeked)
{
    struct hw_emu_op *op = peeked ? peeked : hw_shapes_search(shapes, code);
    if (op) {
        hw_fill_field(op, op->displacement, code);
        hw_fill_field(op, op->immediate, code);
    }
    return op;
}
