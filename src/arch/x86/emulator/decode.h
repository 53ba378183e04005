// Instructions in the form that the emulator executes, and the rules that give them meaning.
#pragma once

#include "arch/x86/emulator/emulator.h"
#include "base/vec.h"

#include <Zydis/Mnemonic.h>

enum { HW_LONGEST_INSTRUCTION = 15 };

enum hw_operand_kind { HW_IN_REGISTER, HW_IN_VECTOR, HW_IN_MEMORY, HW_IMMEDIATE };

struct hw_operand {
    uint8_t kind; // enum hw_operand_kind
    uint8_t size; // in bytes; of a vector register, its whole width
    uint8_t reg;  // for memory, the base
    uint8_t byte; // the first byte within the register: 1 for AH, BH, CH and DH
    uint8_t index, scale, segment;
    bool has_short_address; // of 32 bits
    uint64_t value;         // the immediate or the displacement, sign-extended
};

struct hw_emu_op;
typedef void hw_action(struct hw_emulator *emu, const struct hw_emu_op *op);

// A displacement or an immediate in an instruction's bytes, and where an op keeps its value.
struct hw_field {
    uint8_t offset;
    uint8_t unused_bits;  // of the 64 that are loaded from there
    uint8_t cleared_bits; // after they are sign-extended: 0, or all the unused ones
    uint8_t kept_at;      // the offset of a uint64_t in struct hw_emu_op
};

// With up to two operands, all that is needed lies in one cache line.
struct hw_emu_op {
    _Alignas(64) hw_action *action;
    uint8_t length;
    uint8_t variant, element; // from the rule
    uint8_t size;             // the operand size, in bytes
    uint8_t count;            // of `operands`
    uint8_t form_length : 4;  // the bytes before the fields, which decide all but their values
    bool clears_upper : 1;    // VEX or EVEX: writing a vector register zeroes the rest of it
    bool repeats : 1, repeats_while_equal : 1, is_masked : 1;
    uint16_t clobbered_flags; // unknown afterwards
    struct hw_field displacement, immediate;
    // The 8-bit immediate of a vector instruction, which is not among the operands. A field that is
    // absent is kept here too, which saves a test; the immediate is filled in last.
    uint64_t selector;
    union {
        struct hw_operand operands[4]; // in Intel's order
        struct {                       // what an instruction without a rule writes
            struct hw_operand memory;  // of size 0 if there is none
            uint32_t registers, vectors;
        } clobbered;
    };
    struct { // if `is_masked`: which elements of the destination are written
        uint8_t reg, element;
        bool zeroes; // the others; else they stay
    } mask;
};

struct hw_rule {
    ZydisMnemonic mnemonic;
    hw_action *action;
    uint8_t variant; // tells apart the instructions that share an action
    uint8_t element; // the size of a vector's elements, in bytes
};

// clang-format off
#define HW_RULE(name, ...) {ZYDIS_MNEMONIC_##name, __VA_ARGS__}
// For an SSE instruction and its AVX form.
#define HW_SSE(name, ...) HW_RULE(name, __VA_ARGS__), HW_RULE(V##name, __VA_ARGS__)
// clang-format on

// Each table is in the file of its name, and ends with a zeroed rule.
extern const struct hw_rule hw_arithmetic_rules[], hw_bit_rules[], hw_control_rules[],
    hw_string_rules[], hw_lane_rules[], hw_shuffle_rules[], hw_floating_rules[], hw_native_rules[],
    hw_text_rules[], hw_mask_rules[], hw_system_rules[];

// The actions of instructions without a rule: the first if all that they write can be named.
hw_action hw_clobber_outputs, hw_halt_unsupported;

// NULL if memory runs out. Release it with free().
struct hw_decoder *hw_decoder_new(void);

// False unless `code`, of HW_LONGEST_INSTRUCTION bytes, starts with an instruction. The caller
// fills in the fields.
bool hw_decode_op(const struct hw_decoder *decoder, const uint8_t *code, struct hw_emu_op *op);
