// Decides which code is hot, and in what order it should lie. This works for any CPU, and changes
// no binary.
#pragma once

#include "layout/btb.h"

struct hw_func_layout {
    const struct hw_func_counts *counts;
    uint32_t *blocks; // all blocks: the hot ones in their new order, then the cold ones by address
    uint32_t hot_count; // block 0 is always the first; 0 if the function has no blocks
    double horizon;     // of the whole binary; see btb.h
    bool is_called_indirectly;
    bool is_shuffled; // its counts mean nothing, and passes are to do all that they can
    bool is_whole;    // every block is wanted, also one with a system call
};

// Whether the CPU will often have forgotten a branch of the function that is taken `count` times.
static inline bool hw_is_forgotten(const struct hw_func_layout *func, uint64_t count)
{
    return hw_btb_forgets(func->horizon, func->counts, count);
}

// A zeroed layout is empty. It borrows the counts that it is made from.
struct hw_layout {
    HW_VEC(struct hw_func_layout) funcs; // in their new order
    struct hw_arena arena;
};

// Orders blocks by ext-TSP, and functions by cache-directed sort.
hw_error *hw_layout_plan(struct hw_layout *layout, const struct hw_counts *counts,
                         const struct hw_env *env);

// Leaves every choice to chance, whatever the counts are. This is for testing the rewriter.
hw_error *hw_layout_shuffle(struct hw_layout *layout, const struct hw_counts *counts,
                            uint64_t seed);

// Appends the symbols of the functions in their order, one on each line. Returns their number.
size_t hw_layout_write_symbols(const struct hw_layout *layout, const struct hw_binary *binary,
                               struct hw_buf *text);

void hw_layout_free(struct hw_layout *layout);

// The steps of hw_layout_plan(). The first fills `blocks` and `hot_count`.
hw_error *hw_order_blocks(struct hw_func_layout *func);
hw_error *hw_order_funcs(struct hw_layout *layout, const struct hw_binary *binary);
