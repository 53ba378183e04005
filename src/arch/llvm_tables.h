// The layout of the tables in generated/, which tools/llvm_tables writes. Records refer to each
// other by index, so that the loader has nothing to relocate.
//
// A CPU takes an instruction apart into a few words. The low 32 bits of the first are its key,
// which selects an opcode. The opcode's form then says how to compute each operand from the words.
#pragma once

#include <stdint.h>

// What BOLT may make of an operand.
enum hw_llvm_role {
    HW_LLVM_PLAIN,        // a register or a number, whatever happens
    HW_LLVM_IMMEDIATE,    // a relocation makes it a symbol
    HW_LLVM_DISPLACEMENT, // the same, and it may be the address of a jump table
    HW_LLVM_ADDRESS,      // PC-relative, and so always a symbol
    HW_LLVM_TARGET,       // of a direct call, branch or jump

    // Only in the forms that spell out AArch64 assembly text.
    HW_LLVM_STRING,
    HW_LLVM_PAGE,    // the operand of adrp
    HW_LLVM_BITMASK, // the encoded immediate of a logical instruction
};

struct hw_llvm_opcode {
    uint32_t mask, value;  // the first in a bucket with (key & mask) == value applies
    uint16_t stem, suffix; // strings: the two halves of the name
    uint16_t mnemonic;     // a string, as in BOLT's loose hash; empty for a nop
    uint16_t form;         // an index in `forms`
};

// A form is these numbers, followed by its terms' indices.
enum { HW_LLVM_FORM_EXTRA, HW_LLVM_FORM_TERM_COUNT, HW_LLVM_FORM_TERMS };

enum hw_llvm_term_flags {
    HW_LLVM_SIGNED = 1 << 0,  // the field is in two's complement
    HW_LLVM_PARTIAL = 1 << 1, // the next term belongs to the same operand
    HW_LLVM_LOOKUP = 1 << 2,  // the operand is not the sum itself, but values[sum]
};

// An operand is a sum of terms, each of them field * weight + bias.
struct hw_llvm_term {
    uint8_t word, shift, width;
    uint8_t flags; // enum hw_llvm_term_flags
    uint8_t role;  // enum hw_llvm_role
    int32_t weight, bias;
};

enum { HW_LLVM_TEXT_PADDING = 16 };

struct hw_llvm_tables {
    unsigned bucket_shift;
    const uint16_t *buckets; // for each key >> bucket_shift, and one more: its first opcode
    const struct hw_llvm_opcode *opcodes;
    const uint16_t *forms;
    const struct hw_llvm_term *terms;
    const int16_t *values;

    // Strings are numbered in bytewise order from "", and each ends where the next one starts.
    // HW_LLVM_TEXT_PADDING more bytes may be read after any of them.
    const uint32_t *string_starts;
    const char *text;
};

extern const struct hw_llvm_tables hw_llvm_x86_tables, hw_llvm_aarch64_tables;
