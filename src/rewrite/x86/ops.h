// What moving x86-64 code needs to know of it, and the few instructions that it has to write.
#pragma once

#include "arch/arch.h"
#include "base/env.h"

enum hw_op_kind {
    HW_OP_PLAIN, // traps too: a signal handler may go on after one
    HW_OP_NOP,
    HW_OP_INDIRECT_CALL,
    HW_OP_INDIRECT_JUMP,
    HW_OP_RETURN,
    HW_OP_IMMOVABLE, // it may depend on its address, or has no form that reaches far
    HW_OP_CALL,      // this and the following are direct
    HW_OP_BRANCH,
    HW_OP_JUMP,
};

// One instruction of the input.
struct hw_op {
    uint32_t offset;  // in its function
    uint32_t copy;    // the offset of the equivalent place in the copy, or HW_NONE
    int32_t distance; // from its end to its target or its RIP-relative operand
    uint8_t size;
    uint8_t kind;      // enum hw_op_kind
    uint8_t field;     // where the distance of a RIP-relative operand lies in it; 0 if it has none
    uint8_t condition; // of a branch; the lowest bit inverts it
};
typedef HW_VEC(struct hw_op) hw_op_vec;

static inline bool hw_op_is_direct(const struct hw_op *op)
{
    return op->kind >= HW_OP_CALL;
}

static inline bool hw_op_falls_through(const struct hw_op *op)
{
    return op->kind != HW_OP_JUMP && op->kind != HW_OP_INDIRECT_JUMP && op->kind != HW_OP_RETURN;
}

// `start` is the address of the function.
static inline uint64_t hw_op_target(const struct hw_op *op, uint64_t start)
{
    return start + op->offset + op->size + (uint64_t)op->distance;
}

// Code repeats a few thousand forms of instruction with other constants, so Zydis is asked once
// about each, and its answers are kept in a trie. A zeroed decoder is ready, for one thread.
struct hw_op_decoder {
    HW_VEC(struct hw_op_fork) forks; // the first is the root
    hw_op_vec ops;                   // scratch
} HW_OWN_CACHE_LINES;

// Replaces `ops` with the instructions of `code`, or with none unless they fill it exactly.
hw_error *hw_ops_decode(struct hw_op_decoder *decoder, struct hw_code code, hw_op_vec *ops);
void hw_op_decoder_free(struct hw_op_decoder *decoder);

// A table that an indirect jump takes its target from.
struct hw_traced_table {
    uint64_t address;
    uint32_t limit;   // the most entries that it can have, as far as a bounds check tells
    bool is_relative; // 4-byte distances from `address`; else 8-byte addresses
    bool is_guess;    // the address is only one of those that the function might use here
};
typedef HW_VEC(struct hw_traced_table) hw_traced_table_vec;

// Adds the tables that the indirect jump `ops[jump]` may be using.
hw_error *hw_trace_tables(struct hw_code code, const hw_op_vec *ops, size_t jump,
                          hw_traced_table_vec *tables);

// These look at the constant, or the address, in the first instruction of `code`.

// Whether something is added to it or taken from it, also to address memory.
bool hw_computes_with_constant(struct hw_code code);
// Whether it is an immediate that a 64-bit value is compared with.
bool hw_compares_with_constant(struct hw_code code);

// The GOT slot that `code` does nothing but jump through, or 0.
uint64_t hw_stub_slot(struct hw_code code);

enum { HW_SHORT_SIZE = 2, HW_NEAR_SIZE = 5, HW_LONG_SIZE = 6 };
enum { HW_TRAP_BYTE = 0xcc, HW_LOCK_BYTE = 0xf0, HW_LEA_BYTE = 0x8d };

// Writes a call, branch or jump of `size` bytes, which will run at `address`. An indirect kind goes
// through the pointer at `target`.
void hw_put_transfer(uint8_t *at, uint64_t address, enum hw_op_kind kind, uint8_t condition,
                     uint8_t size, uint64_t target);
