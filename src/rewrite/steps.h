// What an instruction does with addresses, in the same words for every CPU.
#pragma once

#include "rewrite/op.h"

enum {
    HW_GENERAL_COUNT = 32, // these registers have the CPU's own numbers
    HW_LANES = 32,         // then come the two low words of each of 16 vector registers
    HW_SCRATCH = 64,       // this and the next carry values between the steps of one instruction
    HW_SOME_NUMBER = 66,   // its value is never known
    HW_NO_REGISTER,
};

// The address of a step is `base + index + constant`.
enum hw_step_kind {
    HW_STEP_SUM,      // `reg` gets the address
    HW_STEP_PAGE,     // the same for the page of one, which another instruction completes
    HW_STEP_LOAD,     // `reg` gets the word there
    HW_STEP_STORE,    // the `size` bytes there get `reg`
    HW_STEP_SELECT,   // `reg` gets `base` or `index`
    HW_STEP_SUBTRACT, // those two give a distance
    HW_STEP_COMPARE,  // those two set the flags
    HW_STEP_TEST,     // low bits of `base` are tested
};

struct hw_step {
    uint8_t kind; // enum hw_step_kind
    uint8_t reg, base, index;
    uint8_t size;
    bool is_relative; // the constant comes from the program counter, and so is an address
    int64_t constant;
};

struct hw_steps {
    uint8_t size;           // of the instruction; 0 if there is none
    uint8_t kind;           // enum hw_op_kind; plain unless it is a transfer
    uint8_t through;        // the register with the target of an indirect transfer
    bool may_complete_page; // the `base` of the first step may be one
    bool asks_order;        // it reads the flags, and not only for equality
    bool reads_flags, sets_flags;
    uint32_t limit;  // a small constant that it compares with, or 0
    uint64_t target; // of a direct transfer
    uint64_t writes; // a bit for each register, whether or not a step tells with what
    unsigned count;
    struct hw_step at[6];
};

// How functions call each other. The masks have a bit for each general register.
struct hw_convention {
    uint32_t arguments, results, callee_saved;
    uint32_t buffers;                      // the first two arguments
    uint8_t second_argument, stack, frame; // the first result is in register 0
    uint8_t pushed_by_call;                // bytes
};

static inline struct hw_step *hw_add_step(struct hw_steps *steps, enum hw_step_kind kind,
                                          unsigned reg, unsigned base, unsigned index,
                                          int64_t constant)
{
    assert(steps->count < HW_COUNT(steps->at));
    steps->at[steps->count] =
        (struct hw_step){kind, (uint8_t)reg, (uint8_t)base, (uint8_t)index, 8, false, constant};
    return &steps->at[steps->count++];
}

static inline void hw_add_copy(struct hw_steps *steps, unsigned to, unsigned from)
{
    hw_add_step(steps, HW_STEP_SUM, to, from, HW_NO_REGISTER, 0);
}

static inline unsigned hw_lane(unsigned vector, unsigned word)
{
    return HW_LANES + 2 * (vector % 16) + word;
}
