// The new code while passes work on it: functions, as blocks of instructions. Most instructions
// just say "copy these bytes".
//
// Transfers name their targets by addresses of the input, so a pass has no labels to keep right.
// Only emission decides whether such an address means a place in a copy or in an original. Added
// code is named by its index, which never changes: a pass appends it, and cuts the blocks anew.
#pragma once

#include "rewrite/address_map.h"
#include "rewrite/analyze/analysis.h"

enum hw_ir_form {
    HW_IR_COPY, // the bytes of the instruction of the input that it stands for
    HW_IR_GONE, // nothing is left of it but a place to go to
    HW_IR_CALL,
    HW_IR_BRANCH,
    HW_IR_JUMP,
    HW_IR_SLOT_CALL, // these two go through the pointer at `target`
    HW_IR_SLOT_JUMP,
    HW_IR_NOP,
    HW_IR_GUARD,    // it compares the pointer that its origin calls with one to `target`
    HW_IR_DISPATCH, // it picks a case from the table that starts at the index `target` of `cases`
    HW_IR_MADE,     // the backend has made it up, with its size; `recipe` and `target` are its own
};

struct hw_ir_insn {
    uint64_t target;
    uint32_t origin;   // as in struct hw_copied_insn
    uint8_t size;      // of a transfer: not known before emission
    uint8_t form;      // enum hw_ir_form
    uint8_t condition; // these two are as in struct hw_op
    uint8_t field;
    uint8_t role : 4;      // enum hw_role
    bool is_far : 1;       // a call or jump of struct hw_far_jumps; its `field` is the backend's
    bool is_landing : 1;   // a jump with a mark in front, for a far detour to land on
    bool is_local : 1;     // `target` is an instruction's index, and once assembled, its offset
    bool is_way_in : 1;    // whatever goes to its origin comes here
    bool follows_call : 1; // a jump out of the function's end, if the call there should return
    bool is_wide : 1;      // a transfer that keeps the size which reaches farthest
    uint8_t recipe;
    uint8_t depth; // these two are as in struct hw_copied_insn
    uint32_t inlined;
};

struct hw_ir_block {
    uint32_t source;       // the block of the CFG that it stands for
    uint32_t first, count; // its instructions; unless it ends in a jump, it runs into the next
    uint8_t part;          // enum hw_part
    uint8_t padding;       // in front of it; not known before emission
    uint8_t loop_length;   // if a hot loop starts here: its blocks, which are to span few lines
};

// An entry of a copy's own jump table, which will be a 4-byte distance from the table's start.
struct hw_ir_case {
    uint32_t target, first; // the second is the index of the table's first
};

struct hw_ir_func {
    const struct hw_body *body;
    HW_VEC(struct hw_ir_insn) insns;
    HW_VEC(struct hw_ir_block) blocks; // in their new order
    HW_VEC(struct hw_ir_case) cases;
    uint32_t inlined_calls, promoted_calls;
    uint32_t cases_offset; // from the start of the new code; not known before emission
};

// A zeroed one is empty.
struct hw_ir {
    const struct hw_analysis *analysis;
    HW_VEC(struct hw_ir_func) funcs; // in their new order
    hw_u32_vec index_of;             // by function of the binary: an index of `funcs`, or HW_NONE
};

// Takes the hot blocks of each function that moves. Each ends in an explicit transfer.
// `order` is from hw_order_funcs(), or NULL to keep that of the bodies.
hw_error *hw_lift(const struct hw_analysis *analysis, const hw_u32_vec *order,
                  const struct hw_env *env, struct hw_ir *ir);
void hw_ir_free(struct hw_ir *ir);

// An instruction of the input, and the jump to what follows it.
struct hw_ir_insn hw_lift_op(const struct hw_body *body, const struct hw_op *op);
struct hw_ir_insn hw_jump_past(const struct hw_body *body, const struct hw_op *op);

// The function that starts at `address`, or NULL.
const struct hw_ir_func *hw_ir_func_at(const struct hw_ir *ir, uint64_t address);

// Makes a call or jump to a PLT entry go through that entry's GOT slot. False for any other.
bool hw_go_through_slot(const struct hw_analysis *analysis, struct hw_ir_insn *insn);

// Makes a call or jump of a copy reach its target, an address of the input. False if it cannot. The
// analysis has seen to it that those of the lifted blocks can.
bool hw_fit_transfer(const struct hw_analysis *analysis, struct hw_ir_insn *insn);

// Runs all passes.
hw_error *hw_improve(struct hw_ir *ir, const struct hw_env *env);

// Points `insn` at each instruction of a block.
#define HW_EACH_INSN(insn, func, block)                                                            \
    HW_EACH_OF (insn, (func)->insns.at + (block)->first, (block)->count)

static inline bool hw_ir_is_transfer(const struct hw_ir_insn *insn)
{
    return insn->form >= HW_IR_CALL && insn->form <= HW_IR_SLOT_JUMP;
}

static inline const struct hw_func_counts *hw_ir_counts(const struct hw_ir_func *func)
{
    return func->body->layout->counts;
}

// The address of the instruction of the input that `insn` stands for.
static inline uint64_t hw_ir_input(const struct hw_ir_func *func, const struct hw_ir_insn *insn)
{
    return insn->inlined ?: func->body->code.address + insn->origin;
}

// The address of a block in the input.
static inline uint64_t hw_ir_block_address(const struct hw_ir_func *func,
                                           const struct hw_ir_block *block)
{
    return func->body->code.address + hw_ir_counts(func)->cfg->blocks[block->source].offset;
}
