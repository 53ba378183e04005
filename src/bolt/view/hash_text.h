// Puts together the strings that BOLT hashes. Jumps within the function are left out of all of
// them, because they come and go with the layout.
#pragma once

#include "bolt/view/symbolize.h"

// Serves one thread, function after function. It starts out zeroed but for `symbolizer`.
struct hw_hash_text {
    const struct hw_symbolizer *symbolizer;

    struct hw_buf names; // the opcode names of the function's blocks so far
    struct hw_buf full;  // those of the last block, each followed by its operands
    struct hw_buf loose; // its distinct mnemonics, in bytewise order

    uint64_t unknown_insns, first_unknown;

    struct hw_code func;
    struct hw_insn_context context;
    hw_u32_vec mnemonics; // of the block so far, without repeats
    uint64_t has_mnemonic[(UINT16_MAX + 1) / 64];
    struct hw_insn_text *recent;
};

hw_error *hw_hash_text_start(struct hw_hash_text *strings, const struct hw_cfg *cfg);

// Takes the blocks of the function in address order.
hw_error *hw_hash_text_block(struct hw_hash_text *strings, const struct hw_block *block);

void hw_hash_text_free(struct hw_hash_text *strings);
