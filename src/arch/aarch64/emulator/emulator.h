// The emulator for AArch64. It knows, or does not know, each general register, the flags as a
// whole, each predicate, and each byte of a vector.
//
// It cannot know the keys of pointer authentication. So signing a return address leaves it as it
// is, and authenticating any pointer just strips its signature.
#pragma once

#include "arch/emulator.h"
#include "arch/view.h"
#include "base/vec.h"

enum { HW_A64_LR = 30, HW_A64_SP = 31, HW_A64_LONGEST_VECTOR = 64 };

// An SVE register, whose first 16 bytes are the one of floating point and Advanced SIMD.
struct hw_a64_vector {
    uint8_t bytes[HW_A64_LONGEST_VECTOR];
    uint64_t unknown; // a bit for each byte
};

struct hw_a64_cpu {
    uint64_t x[32], pc, thread_pointer;
    bool unknown[32], unknown_flags;
    uint8_t flags; // N, Z, C and V, from bit 3 down
    uint32_t fpcr;
    uint64_t exclusive;                      // the address that a load has claimed, or 0
    uint64_t code_signature, data_signature; // the bits of a pointer that hold it
    uint32_t zero_block;                     // DCZID_EL0
    unsigned vector_length;                  // in bytes; 0 if SVE instructions cannot be run
    uint64_t predicates[16];
    bool unknown_predicates[16];
    struct hw_a64_vector vectors[32];
};

struct hw_a64_emulator;

// The first rule whose pattern matches an instruction runs it. A pattern has a character for each
// bit, from the highest, as in Arm's manual: 0, 1, or a letter for either. Spaces only part fields.
struct hw_a64_rule {
    const char *pattern;
    void (*action)(struct hw_a64_emulator *emu, uint32_t word, unsigned variant);
    unsigned variant;
};

// A rule, made ready for matching.
struct hw_a64_matcher {
    uint32_t mask, bits;
    struct hw_a64_rule rule;
};

enum { HW_A64_INDEX_BITS = 11 };

struct hw_a64_emulator {
    struct hw_a64_cpu cpu;
    uint64_t next_pc;
    struct hw_taken_branch *next_branch;
    enum hw_halt halt;
    bool tainted; // the current instruction has read something unknown
    // For each value of an instruction's highest bits, where the rules start that it may match.
    uint16_t first_matcher[1 << HW_A64_INDEX_BITS];
    HW_VEC(struct hw_a64_matcher) matchers;
    struct hw_view view;
};

hw_error *hw_a64_emulator_new(struct hw_a64_emulator **emulator);
void hw_a64_emulator_free(struct hw_a64_emulator *emulator);
HW_DEFINE_AUTO(hw_a64_emulator_free)

struct hw_run hw_a64_emulator_run(struct hw_a64_emulator *emulator, size_t steps,
                                  struct hw_taken_branch *branches);
