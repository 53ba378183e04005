// Decides which code is hot, and in what order it should lie. This works for any CPU, and changes
// no binary.
#pragma once

#include "counts/counts.h"

struct hw_func_layout {
    const struct hw_func_counts *counts;
    uint32_t *blocks; // all blocks: the hot ones in their new order, then the cold ones by address
    uint32_t hot_count; // block 0 is always the first; 0 if the function has no blocks
    double horizon;     // of the whole binary; see btb.h
    bool is_called_indirectly;
    bool is_shuffled; // its counts mean nothing, and passes are to do all that they can
    bool is_whole;    // every block is wanted, also one with a system call
};

// A zeroed layout is empty. It borrows the counts that it is made from.
struct hw_layout {
    HW_VEC(struct hw_func_layout) funcs;
    struct hw_piece_graph *calls; // between those; NULL if they are in their new order already
    bool keeps_small_pages;       // however much hot code there is
    struct hw_arena arena;
};

// Orders blocks by ext-TSP, and finds the calls between functions.
hw_error *hw_layout_plan(struct hw_layout *layout, const struct hw_counts *counts,
                         const struct hw_env *env);

// Fills `order` with the indices of `funcs`, by cache-directed sort. That takes one thread a while,
// so it is left for when others have work too.
hw_error *hw_order_funcs(const struct hw_layout *layout, hw_u32_vec *order);

// Leaves every choice to chance, whatever the counts are. This is for testing the rewriter.
hw_error *hw_layout_shuffle(struct hw_layout *layout, const struct hw_counts *counts,
                            uint64_t seed);

// Appends the symbols of the functions in their order, one on each line, and counts them.
hw_error *hw_layout_write_symbols(const struct hw_layout *layout, const struct hw_binary *binary,
                                  struct hw_buf *text, size_t *count);

void hw_layout_free(struct hw_layout *layout);

// The steps of hw_layout_plan(). The first fills `blocks` and `hot_count`.
hw_error *hw_order_blocks(struct hw_func_layout *func);
hw_error *hw_find_calls(struct hw_layout *layout, const struct hw_binary *binary);
