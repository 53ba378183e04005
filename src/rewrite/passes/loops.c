// Marks the loops that emission is to keep within as few cache lines as their size allows. The CPU
// fetches by lines, so one more of them can cost a short loop a cycle in each round. The compiler's
// own padding went with the other nops.
#include "rewrite/passes/passes.h"

// The padding may have to be run through, once for each time that the loop is entered.
enum { LEAST_ROUNDS = 8, LEAST_COUNT = 64, MAX_BLOCKS = 16 };

static uint64_t count_between(const struct hw_func_counts *counts, uint32_t from, uint32_t to)
{
    if (counts->cfg->blocks[from].edge_count > 2)
        return 0;
    uint32_t edge = hw_edge_between(counts->cfg, from, to);
    return edge == HW_NONE ? 0 : counts->edges[edge].count;
}

hw_error *hw_mark_loops(HW_UNUSED const struct hw_analysis *analysis, struct hw_ir_func *func)
{
    const struct hw_func_counts *counts = hw_ir_counts(func);
    for (size_t first = 0; first < func->blocks.count; first++) {
        struct hw_ir_block *head = &func->blocks.at[first];
        uint64_t runs = counts->blocks[head->source].executed, best = 0;
        uint32_t length = 0;
        for (uint32_t i = 0; i < MAX_BLOCKS && first + i < func->blocks.count; i++) {
            uint64_t rounds = count_between(counts, head[i].source, head->source);
            length = rounds > best ? i + 1 : length;
            best = HW_MAX(best, rounds);
        }
        if (best >= LEAST_COUNT && best / LEAST_ROUNDS >= runs - HW_MIN(best, runs)) {
            head->loop_length = length;
            first += length - 1;
        }
    }
    return NULL;
}
