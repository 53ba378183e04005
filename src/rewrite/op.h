// An instruction of the input, as far as moving it needs to know it.
#pragma once

#include "base/env.h"
#include "base/vec.h"

enum hw_op_kind {
    HW_OP_PLAIN, // traps too: a signal handler may go on after one
    HW_OP_NOP,
    HW_OP_ADDRESS,   // it puts the address in its PC-relative operand into a register
    HW_OP_ANCHORED,  // it has to run where it is, so its block is never copied
    HW_OP_IMMOVABLE, // the same holds for its whole function
    HW_OP_SYSCALL,   // it counts as anchored, unless the whole function is wanted
    HW_OP_INDIRECT_CALL,
    HW_OP_INDIRECT_JUMP,
    HW_OP_RETURN,
    HW_OP_CALL, // this and the following are direct
    HW_OP_BRANCH,
    HW_OP_JUMP,
};

struct hw_op {
    uint32_t offset;  // in its function
    int32_t distance; // from its end to its target or its PC-relative operand
    uint8_t size;
    uint8_t kind;  // enum hw_op_kind
    uint8_t field; // if it has a PC-relative operand: not 0, and the rest is up to the backend
    union {
        uint8_t condition; // of a branch; the lowest bit inverts it
        uint8_t constant;  // unless it is direct: where it has a constant of 4 bytes or more, or 0
    };
};
typedef HW_VEC(struct hw_op) hw_op_vec;

// One thread's scratch space for decoding. A zeroed one is ready.
struct hw_op_decoder {
    hw_op_vec ops;
    HW_VEC(uint8_t) padded;         // the code, where it can be read past its end
    HW_VEC(struct hw_op_memo) memo; // whatever the backend remembers of earlier instructions
} HW_OWN_CACHE_LINES;

static inline void hw_op_decoder_free(struct hw_op_decoder *decoder)
{
    hw_vec_free(&decoder->ops);
    hw_vec_free(&decoder->padded);
    hw_vec_free(&decoder->memo);
}

static inline bool hw_op_is_transfer(const struct hw_op *op)
{
    return op->kind >= HW_OP_INDIRECT_CALL;
}

static inline bool hw_op_is_direct(const struct hw_op *op)
{
    return op->kind >= HW_OP_CALL;
}

static inline bool hw_op_falls_through(const struct hw_op *op)
{
    return op->kind != HW_OP_JUMP && op->kind != HW_OP_INDIRECT_JUMP && op->kind != HW_OP_RETURN;
}

static inline uint32_t hw_op_end(const struct hw_op *op)
{
    return op->offset + op->size;
}

// `start` is the address of the function.
static inline uint64_t hw_op_target(const struct hw_op *op, uint64_t start)
{
    return start + hw_op_end(op) + (uint64_t)op->distance;
}
