// BOLT replaces the operands that are addresses with symbols, and hashes those instead. This finds
// the same symbols.
#pragma once

#include "arch/llvm.h"
#include "program/cfg/cfg.h"

// An operand in the form specifier(symbol + addend).
struct hw_expression {
    uint16_t specifier; // 0 if there is none
    bool is_anonymous;  // the symbol is left out, as a function, a label or a jump table is
    uint64_t symbol;    // else its address
    uint64_t addend;
};

// Symbols at one address are one object to BOLT, which the first of them stands for.
struct hw_data_object {
    uint64_t size;  // the largest of theirs
    uint32_t outer; // the innermost earlier object that extends over it, or HW_NONE
};

struct hw_symbolizer {
    const struct hw_binary *binary;
    HW_VEC(struct hw_data_object) objects; // by symbol
};

hw_error *hw_symbolizer_init(struct hw_symbolizer *symbolizer, const struct hw_binary *binary);
void hw_symbolizer_free(struct hw_symbolizer *symbolizer);

// An instruction in its surroundings.
struct hw_insn_context {
    const struct hw_cfg *cfg;
    struct hw_relocs relocs; // from the instruction on
    struct hw_llvm_insn insn;
};

// Returns false if the operand stays a number.
bool hw_symbolize(const struct hw_symbolizer *symbolizer, const struct hw_insn_context *context,
                  const struct hw_llvm_operand *operand, struct hw_expression *expression);
