// The part of a function that can run in the frame of its caller: the hot blocks that are reached
// from its entry without any use of the stack.
//
// The rest need not be copied. Until a function touches the stack, a call of the place that it has
// come to leaves the machine just as a call of its entry would have. So a fast path can be inlined
// without its slow one, and the unwind rules and handlers of inlined code are those of its call.
#pragma once

#include "rewrite/passes/splice.h"

// A zeroed one stands for a function that has no such part, or none that is worth inlining.
struct hw_leaf {
    struct hw_ir_func code; // for hw_splice()
    uint32_t size;          // in bytes, roughly
    double saving;          // the share of a call and a return that inlining it saves on average
};

hw_error *hw_find_leaf(const struct hw_analysis *analysis, const struct hw_ir_func *func,
                       struct hw_leaf *leaf);
