// Puts code after a call, for the passes that replace one. A pass hands each block to the splicer
// in turn, and splices within the last.
#pragma once

#include "rewrite/ir.h"

// In the code to be put in: the local target that stands for the instruction after the call.
#define HW_SPLICE_END UINT32_MAX

// One that has only its function is ready.
struct hw_splicer {
    struct hw_ir_func *func;
    struct hw_ir_func usual, rare; // only their blocks
};

// A call at the very end of its function has no place to return to.
static inline bool hw_may_splice(const struct hw_ir_func *func, const struct hw_ir_block *block,
                                 uint32_t call)
{
    return call + 1 < block->first + block->count &&
           func->insns.at[call + 1].origin > func->insns.at[call].origin;
}

hw_error *hw_splice_block(struct hw_splicer *splicer, const struct hw_ir_block *block);

// The instructions of `code` get the origin of the call, but for the jumps that are added to return
// from it. The caller then changes the call itself.
hw_error *hw_splice(struct hw_splicer *splicer, uint32_t call, const struct hw_ir_func *code);

// Gives the function its new blocks.
hw_error *hw_splice_finish(struct hw_splicer *splicer);
void hw_splicer_free(struct hw_splicer *splicer);
