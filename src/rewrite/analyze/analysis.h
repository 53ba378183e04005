// What may move, and everything that refers to it.
#pragma once

#include "rewrite/backend.h"
#include "rewrite/rewrite.h"

// Which of 32 bytes of code start an instruction, and how many instructions start before them.
struct hw_op_starts {
    uint32_t bits, before;
};

// A function that has been decoded: one of the layout, or one that such a function jumps to.
struct hw_body {
    uint32_t func;
    struct hw_code code;
    const struct hw_func_layout *layout; // NULL if it was decoded only to be looked at
    hw_op_vec ops; // by offset; two overlap where a branch skips a prefix, as x86's lock
    HW_VEC(struct hw_op_starts) starts;
    hw_u32_vec neighbours;  // the other functions that it jumps or branches to, ascending
    hw_u32_vec hot_blocks;  // those of the layout that can be copied, in its order
    hw_u32_vec far_detours; // unless it is near: the offsets at which they may stand, ascending
    enum hw_skip skip;
    bool takes_address; // pointers to it are to lead to its copy
    bool is_threaded;   // an interpreter that jumps through a table of its labels
};

// What code does with an address, beyond storing it or going there.
enum hw_use {
    HW_USE_EQUALITY = 1 << 0, // it is tested for being equal to another
    HW_USE_SUM = 1 << 1,      // other addresses are computed from it
    HW_USE_BOUND = 1 << 2,    // it is subtracted from another, or asked which is greater
    HW_USE_ACCESS = 1 << 3,   // the bytes there are read or written
    HW_USE_DOUBTFUL = 1 << 4, // those two may well be done to something that has taken its place
};

// A field of the input that holds the address of code.
struct hw_ref {
    uint64_t site; // where the program finds it
    uint64_t target;
    uint64_t base; // what the value counts from
    size_t field;  // its offset in the file: for a dynamic relocation, that of the addend
    uint8_t size;
    uint8_t uses; // of an operand: enum hw_use
    enum hw_ref_kind {
        HW_REF_GUESS,  // a word that may as well be a number
        HW_REF_SYMBOL, // it cannot be changed here: the dynamic linker fills it in, for one
        HW_REF_POINTER,
        HW_REF_LABEL, // it is only ever jumped to, as the entry of a jump table is
    } kind : 8;
    bool is_operand;
};
typedef HW_VEC(struct hw_ref) hw_ref_vec;

// A direct call, branch or jump to a hot block, in a form that reaches far.
struct hw_transfer {
    uint32_t site, target;
};
typedef HW_VEC(struct hw_transfer) hw_transfer_vec;

// A zeroed analysis is empty.
struct hw_analysis {
    const struct hw_binary *binary;
    const struct hw_backend *backend;
    HW_VEC(struct hw_body) bodies; // those of the layout come first, in its order
    hw_u32_vec body_of;            // by function: an index of `bodies`, or HW_NONE
    hw_ref_vec refs;               // by site
    hw_transfer_vec transfers;     // by site
    hw_u64_vec frozen;             // a bit for each function none of whose bytes may change
    uint64_t near_start;           // from here on, a jump and all new code reach each other
    struct hw_address_set copied;  // unless that is 0: the starts of the blocks that are copied
};

hw_error *hw_analyze(const struct hw_binary *binary, const struct hw_layout *layout,
                     const struct hw_env *env, struct hw_analysis *analysis);
void hw_analysis_free(struct hw_analysis *analysis);

static inline bool hw_body_moves(const struct hw_body *body)
{
    return body->layout && body->skip == HW_SKIP_NONE;
}

static inline bool hw_is_near(const struct hw_analysis *analysis, uint64_t address)
{
    return address >= analysis->near_start;
}

static inline bool hw_is_copied(const struct hw_analysis *analysis, uint64_t block_start)
{
    return hw_address_set_has(&analysis->copied, block_start);
}

// Unless all is near: where the veneer at `target` leads, if that is copied. Else `target`.
uint64_t hw_past_veneer(const struct hw_analysis *analysis, uint64_t target);

// The body that holds `address`, or NULL.
struct hw_body *hw_body_at(const struct hw_analysis *analysis, uint64_t address);

// The instruction that starts at `address`, or NULL.
static inline const struct hw_op *hw_op_at(const struct hw_body *body, uint64_t address)
{
    uint64_t offset = address - body->code.address;
    if (offset / 32 >= body->starts.count)
        return NULL;
    struct hw_op_starts starts = body->starts.at[offset / 32];
    uint32_t bit = 1u << offset % 32;
    uint32_t index = starts.before + hw_popcount(starts.bits & (bit - 1));
    return starts.bits & bit ? &body->ops.at[index] : NULL;
}

// The instruction of a block that follows `op`, or the first for NULL. NULL after the last.
static inline const struct hw_op *hw_next_op(const struct hw_body *body,
                                             const struct hw_block *block, const struct hw_op *op)
{
    uint32_t offset = op ? hw_op_end(op) : block->offset;
    if (offset - block->offset >= block->size)
        return NULL;
    return op && op[1].offset == offset ? op + 1 : hw_op_at(body, body->code.address + offset);
}

// Points `op` at each instruction of a block in turn.
#define HW_EACH_OP(op, body, block)                                                                \
    for (const struct hw_op *op = NULL; (op = hw_next_op(body, block, op));)

// The first instruction of a block that a jump to its copy can replace, or NULL.
const struct hw_op *hw_detour_site(const struct hw_analysis *analysis, const struct hw_body *body,
                                   const struct hw_block *block);

// Whether the code at `address` has to keep its bytes.
bool hw_is_frozen(const struct hw_analysis *analysis, uint64_t address);

// The offset in the file of an address that a section gives contents.
size_t hw_file_offset(const struct hw_binary *binary, uint64_t address);
