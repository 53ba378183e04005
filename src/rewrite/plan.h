// The state of one rewrite, which rewrite.c takes through these stages. Only this folder and its
// tests include this.
//
//     analyze/  which functions can move, and what refers to them
//     code/     their copies, and the ways there
//     unwind/   unwind and exception tables for the copies
//     elf/      the headers, symbols and notes of the new file
//     verify.c  the finished file, held against the input
#pragma once

#include "elf/file.h"
#include "program/bat.h"
#include "rewrite/elf/image.h"
#include "rewrite/rewrite.h"
#include "rewrite/x86/ops.h"

enum { HW_CACHE_LINE = 64 };

// One instruction of a copy.
struct hw_step {
    uint64_t target; // of a transfer, as an address of the input
    uint32_t origin; // the offset in the original at which the machine is in the same state
    uint32_t offset;
    uint8_t size;
    uint8_t kind; // enum hw_op_kind of a transfer that is encoded anew, or HW_OP_PLAIN
    uint8_t condition;
    uint8_t field;    // as in its op
    bool is_transfer; // it stands for a call, jump or return of the input
};

// Which of 32 bytes of code start an instruction, and how many instructions start before them.
struct hw_op_starts {
    uint32_t bits, before;
};

// A function that has been decoded: one of the layout, or one that such a function jumps to.
struct hw_body {
    uint32_t func;
    struct hw_code code;
    const struct hw_func_layout *layout; // NULL if it was decoded only to be looked at
    hw_op_vec ops;
    HW_VEC(struct hw_op_starts) starts;
    hw_u32_vec neighbours; // the other functions that it jumps or branches to, ascending
    hw_traced_table_vec tables;
    enum hw_skip skip;
    bool keeps_address; // pointers to it stay as they are

    // The copy.
    HW_VEC(struct hw_step) steps;
    hw_u32_vec block_offsets; // of its hot blocks, in the order of the layout
    uint64_t address;
    uint32_t size;
    hw_u32_vec detours; // the offsets of the original's instructions that became jumps to the copy
    struct hw_buf cfi;
    uint64_t lsda;
};

// A field of the input that holds the address of code.
struct hw_ref {
    uint64_t place; // where the program finds it
    uint64_t target;
    uint64_t base; // what the value counts from
    size_t field;  // its offset in the file: for a dynamic relocation, that of the addend
    uint8_t size;
    enum hw_ref_kind {
        HW_REF_GUESS, // a word that may as well be a number
        HW_REF_POINTER,
        HW_REF_ENTRY, // of a jump table
    } kind;
};

struct hw_plan {
    const struct hw_binary *binary;
    const struct hw_cfgs *cfgs;
    const struct hw_env *env;
    struct hw_elf elf;

    HW_VEC(struct hw_body) bodies; // those of the layout come first, in its order
    uint32_t *body_of;             // by function, or HW_NONE
    HW_VEC(struct hw_ref) refs;
    struct hw_address_set referenced; // the addresses that code or pointers may refer to
    uint64_t code_start, code_end;    // around all code of the input
    struct hw_hashes hashes;          // of the functions that move
    struct hw_buf bat_section;        // until it becomes a section

    struct hw_image image;
    struct hw_arena arena;
};

static inline bool hw_body_moves(const struct hw_body *body)
{
    return body->layout && body->skip == HW_SKIP_NONE;
}

// Points `body` at each function that gets a copy, in their new order.
#define HW_EACH_MOVED(body, plan)                                                                  \
    HW_EACH (body, &(plan)->bodies)                                                                \
        if (hw_body_moves(body))

static inline void hw_body_skip(struct hw_body *body, enum hw_skip skip)
{
    if (body->skip == HW_SKIP_NONE)
        body->skip = skip;
}

static inline bool hw_is_code_address(const struct hw_plan *plan, uint64_t address)
{
    return address - plan->code_start < plan->code_end - plan->code_start;
}

// The body that holds `address`, or NULL.
struct hw_body *hw_body_at(const struct hw_plan *plan, uint64_t address);
// The instruction that starts at `address`, or NULL.
struct hw_op *hw_op_at(const struct hw_body *body, uint64_t address);
// The FDE of the original, or NULL.
const struct hw_fde *hw_body_fde(const struct hw_plan *plan, const struct hw_body *body);
// The place in a copy that is equivalent to `address`, or else `address`.
uint64_t hw_redirect(const struct hw_plan *plan, uint64_t address);

// Decodes the instruction that holds `address`, in any function, and returns the rest of that
// function from the instruction on. Both are zeroed if there is none.
struct hw_code hw_insn_around(const struct hw_plan *plan, uint64_t address, struct hw_insn *insn);

// Leaves the function that holds `address` alone, if there is one.
void hw_skip_at(struct hw_plan *plan, uint64_t address, enum hw_skip skip);
// Keeps pointers as they are to the function that starts at `address`, if one does.
void hw_pin_address(struct hw_plan *plan, uint64_t address);

// The offset in the file of an address that a section gives contents.
size_t hw_input_offset(const struct hw_plan *plan, uint64_t address);

// All stages but the last. `plan` has its first three fields.
hw_error *hw_plan_run(struct hw_plan *plan, const struct hw_layout *layout,
                      struct hw_rewritten *result);
void hw_plan_free(struct hw_plan *plan);

// analyze/
hw_error *hw_decode_bodies(struct hw_plan *plan, const struct hw_layout *layout);
hw_error *hw_check_movable(const struct hw_plan *plan, struct hw_body *body);
hw_error *hw_find_refs(struct hw_plan *plan);
hw_error *hw_find_table_entries(struct hw_plan *plan);
void hw_check_refs(struct hw_plan *plan);

// code/
hw_error *hw_assemble(struct hw_plan *plan);
void hw_place_copies(struct hw_plan *plan);
void hw_patch_refs(struct hw_plan *plan, struct hw_rewritten *result);
hw_error *hw_put_code(struct hw_plan *plan);
hw_error *hw_put_detours(struct hw_plan *plan);

// unwind/
hw_error *hw_put_unwind_tables(struct hw_plan *plan);

// elf/
hw_error *hw_hash_originals(struct hw_plan *plan);
hw_error *hw_make_bat(struct hw_plan *plan);
hw_error *hw_add_usdt_sites(struct hw_plan *plan);

// verify.c
hw_error *hw_verify(const struct hw_plan *plan);

// Helpers of those stages.

hw_error *hw_too_large(const struct hw_binary *binary);
// Updates .dynsym, and adds .symtab and .strtab.
hw_error *hw_add_symbols(struct hw_plan *plan);
// Keeps the nops that static probes stand on.
void hw_keep_usdt_sites(struct hw_plan *plan);
