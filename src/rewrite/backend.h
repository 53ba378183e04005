// What the rewriter needs to know of a CPU, as one table for each. No stage asks which CPU it is.
#pragma once

#include "program/binary.h"
#include "rewrite/steps.h"

struct hw_analysis;
struct hw_body;
struct hw_ir_func;
struct hw_ir_insn;

// Bytes that read as an instruction which takes the address `target`, whether or not they are one.
struct hw_lookalike {
    uint64_t site; // of the operand
    uint64_t target;
};
typedef HW_VEC(struct hw_lookalike) hw_lookalike_vec;

// Where an instruction comes from and where it goes.
struct hw_move {
    const uint8_t *bytes; // of the instruction in the input, which is at `from`
    uint64_t from, to;
    uint64_t destination; // of a transfer: the address in the output that it leads to or through
};

// What an instruction has to do with the frame of its function.
enum hw_frame_use {
    HW_FRAME_USED,    // it touches the stack or its pointer, or has to stay in its function
    HW_FRAME_UNUSED,  // it would do the same in the frame of the caller
    HW_FRAME_LANDING, // it only marks where a call through a pointer may arrive
    HW_FRAME_RETURN,  // it takes the return address off the stack, and goes there
};

struct hw_range {
    uint64_t start, end;
};

// For a CPU whose jumps do not reach across the largest programs. See analyze/far.c.
struct hw_far_jumps {
    uint8_t size; // of one; its last instruction is the transfer

    // Makes a call or a jump into a far one. False if there is no such way to its target.
    bool (*lengthen)(const struct hw_binary *binary, struct hw_ir_insn *insn);

    // Makes `jump` into one that may stand in place of the instructions at `address`, if it can.
    bool (*make_detour)(const struct hw_binary *binary, uint64_t address, struct hw_ir_insn *jump);

    // Whether such a detour has to land on a mark.
    bool (*needs_landings)(const struct hw_binary *binary);

    // Where the linker's veneer at `address` leads; 0 if there is none.
    uint64_t (*veneer_target)(const struct hw_binary *binary, uint64_t address);
};

struct hw_backend {
    const struct hw_arch *arch;
    uint8_t alignment; // of instructions
    uint8_t jump_size; // of a jump that reaches a copy
    uint8_t max_nop_size;
    uint32_t jump_reach; // in bytes, either way
    uint32_t reloc_jump_slot;
    uint32_t stack_pointer; // its number in DWARF
    const struct hw_convention *convention;
    const struct hw_counting *counting; // see instrument/counting.h; NULL if code cannot count

    // The size of the absolute address that a link-time relocation stores; 0 for any other kind.
    uint8_t (*absolute_size)(uint32_t reloc_type);

    // Replaces the decoder's ops with the instructions of `code`, up to any bytes that are none.
    hw_error *(*decode)(struct hw_op_decoder *decoder, struct hw_code code);

    // What the first instruction of `code` does with addresses.
    void (*describe)(const struct hw_binary *binary, struct hw_code code, struct hw_steps *steps);

    // Searches the bytes of `code` without decoding them. Adds to `referenced` whatever they could
    // refer to, and lists the lookalikes that take an address in `wanted`.
    hw_error *(*search_operands)(const struct hw_binary *binary, struct hw_code code,
                                 struct hw_address_set *referenced,
                                 const struct hw_address_set *wanted, hw_lookalike_vec *found);

    // Whether a jump to a copy may take the place of an instruction that is long enough.
    bool (*may_replace)(const uint8_t *bytes);

    // The GOT slot that a call may go through in place of the PLT entry at `address`, or 0.
    uint64_t (*plt_slot)(const struct hw_binary *binary, uint64_t address);

    // The size of a transfer that has to cover `distance` bytes from its own start.
    uint8_t (*transfer_size)(const struct hw_ir_insn *insn, int64_t distance);

    // Writes the `size` bytes of an instruction.
    void (*encode)(const struct hw_ir_insn *insn, const struct hw_move *move, uint8_t *out);

    // Makes a direct transfer of at least `jump_size` bytes lead elsewhere, if it can reach there.
    void (*retarget)(uint8_t *bytes, uint64_t site, uint64_t new_target);

    // Appends code that the unwinder may jump to, and that goes on to `pad`.
    void (*put_landing_pad)(const struct hw_binary *binary, struct hw_buf *out, uint64_t address,
                            uint64_t pad);

    // Appends code that asks for huge pages in `ranges`, keeps the registers that start-up code is
    // given, and goes on to `next`, or for 0 returns. May be NULL.
    void (*put_advice)(struct hw_buf *out, uint64_t address, const struct hw_range *ranges,
                       size_t count, uint64_t next);

    // For the first instruction of `code`. NULL if calls are not inlined.
    enum hw_frame_use (*frame_use)(struct hw_code code);

    // Makes `guard`, a copy of an indirect call, into the comparison of its target, and
    // `branch` into one that is taken if that differs. False if it cannot be done there. NULL if
    // calls are not promoted.
    bool (*make_guard)(const struct hw_binary *binary, const struct hw_body *body,
                       struct hw_ir_insn *guard, struct hw_ir_insn *branch);

    // Whether guards may be put into a function at all. NULL if they always may.
    bool (*may_guard)(const struct hw_binary *binary, const struct hw_body *body);

    // Writes nops, each as long as can be.
    void (*pad)(uint8_t *out, size_t size);

    // The rest is NULL for a CPU whose operands and branches are distances that reach everything.

    // Whether an instruction can be made to take another address, and the way to do that. `field`
    // has the bytes at the `site` of its struct hw_ref.
    bool (*may_patch)(const struct hw_op *op);
    void (*patch_operand)(uint8_t *field, uint64_t site, uint64_t target);

    const struct hw_far_jumps *far_jumps;

    // How many bytes the conditional branch at `bytes` reaches, either way.
    uint32_t (*branch_reach)(const uint8_t *bytes);

    // A pass that gives a copy jump tables of its own, where the input's could not lead to it.
    hw_error *(*give_tables)(const struct hw_analysis *analysis, struct hw_ir_func *func);

    // After all passes: lengthens the instructions that would not work in their new place.
    void (*legalize)(const struct hw_analysis *analysis, struct hw_ir_func *func);

    // Whether an assembled function may start at `address`, of which only the low 12 bits count.
    bool (*may_start_at)(const struct hw_ir_func *func, uint64_t address);
};

extern const struct hw_backend hw_backend_x86_64, hw_backend_aarch64;

const struct hw_backend *hw_backend_of(const struct hw_arch *arch);
