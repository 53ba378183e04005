// What one linear sweep over a function finds that blocks depend on.
#pragma once

#include "program/cfg/cfg.h"

// An instruction that calls, branches, jumps, returns or traps.
struct hw_transfer {
    union {
        uint64_t target;    // of a direct one
        uint32_t after_pop; // of an indirect jump: the end of the last instruction that pops
    };
    uint32_t offset;
    uint8_t size, flow, flags;
};

// A PC-relative operand.
struct hw_operand {
    uint64_t target;
    uint32_t offset; // of its instruction
};

struct hw_disassembly {
    uint32_t func;
    uint32_t end;   // of the last instruction
    bool is_broken; // some of its bytes are not instructions
    bool has_counting_branch;

    // Sets of offsets.
    uint64_t *starts; // of instructions
    uint64_t *labels; // the targets of its own branches, and the ends of islands

    uint32_t transfer_count, operand_count, reference_count, call_site_count, indirect_jump_count;
    const struct hw_transfer *transfers;
    const struct hw_operand *operands;
    const struct hw_reference *references; // to other functions
    const struct hw_call_site *call_sites; // those of its exception table that have a landing pad
};

enum { HW_CALLEE_BITS = 10 };

// Scratch space for one thread. A zeroed one is ready.
struct hw_disassembler {
    HW_VEC(struct hw_transfer) transfers;
    HW_VEC(struct hw_operand) operands;
    hw_reference_vec references;
    struct hw_lsda lsda;
    uint64_t callees[1 << HW_CALLEE_BITS]; // recent ones that are the starts of functions
};

hw_error *hw_disassemble(struct hw_disassembler *scratch, const struct hw_cfgs *cfgs, uint32_t func,
                         struct hw_arena *arena, struct hw_disassembly *out);
void hw_disassembler_free(struct hw_disassembler *scratch);

// Adds a reference for the instruction at `source`, unless it points at the start of a function.
hw_error *hw_note_reference(const struct hw_binary *binary, uint32_t from, uint64_t source,
                            const struct hw_insn *insn, hw_reference_vec *references);

// Whether a transfer is a branch or jump within its function.
static inline bool hw_stays_inside(const struct hw_func *func, const struct hw_transfer *transfer)
{
    return (transfer->flow == HW_FLOW_BRANCH || transfer->flow == HW_FLOW_JUMP) &&
           transfer->target - func->address < func->size;
}
