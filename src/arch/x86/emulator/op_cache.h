// A large program seldom runs the same instruction in two bursts. But its millions of instructions
// have only some thousands of forms: the bytes before the displacement and the immediate. So ops
// are cached by form, and filled in with each instruction's own numbers. As addresses play no part,
// one cache serves every process, and code that is unmapped or rewritten needs no invalidation.
//
// Decoding costs twenty times as much as executing. This saves a compiler's bursts a tenth of their
// time, and more in vector code, none of which takes the short cut of common.h.
#pragma once

#include "arch/x86/emulator/decode.h"

enum {
    HW_FORM_BITS = 13,
    HW_FORM_SLOTS = 1 << HW_FORM_BITS,
    HW_LONGEST_FORM = 6, // the few longer ones are decoded each time
    HW_FETCH_SIZE = HW_LONGEST_INSTRUCTION + 8,
};

struct hw_op_cache {
    uint64_t slots[HW_FORM_SLOTS]; // a form's key above the index of its op; 0 if empty
    struct hw_emu_op ops[HW_FORM_SLOTS / 2];
    unsigned op_count; // a full cache starts afresh
    struct hw_decoder *decoder;
};

hw_error *hw_op_cache_new(struct hw_op_cache **cache);
void hw_op_cache_free(struct hw_op_cache *cache);

// The instruction that `code` starts with, good until the next call; or NULL if there is none.
// HW_FETCH_SIZE bytes must be readable.
const struct hw_emu_op *hw_op_cache_get(struct hw_op_cache *cache, const uint8_t *code);
