// The state of one hw_align(), which align.c and traceback.c share. Nothing else includes this.
#pragma once

#include "remap/blocks/align.h"

static const float JUMP = 14.0f; // the price of going anywhere
enum { MAX_BLOCKS = 8 };

// Where in the new graph an old block's runs are. HW_NONE is nowhere in particular.
struct distribution {
    uint32_t count, blocks[MAX_BLOCKS];
    double amounts[MAX_BLOCKS];
};

enum choice { STRAIGHT, CROSSED, ANY_EDGE, DROPPED };
typedef float by_choice __attribute__((vector_size(4 * sizeof(float)), aligned(4)));

// An old block that ran. Its arrays cover a window of the new blocks.
struct row {
    uint32_t first, width; // of the window
    uint32_t best;         // the new block that is worth most
    float *scores;
    float *values;    // from -JUMP to 0; one more at the end stands for all outside the window
    uint8_t *choices; // what is best unless the new block is passed
    int changed, evaluated; // times, to tell whether its successors have changed since
    bool is_ordered;
    struct distribution arriving, average;
};

// A new block.
struct column {
    uint32_t degree, next[2];
    float pass_costs[2], edge_costs[2];
    float exit_cost; // of passing it and all that follows, to the end of the function
};

struct aligner {
    const struct hw_scorer *scorer;
    const struct hw_graph *old, *new;
    uint32_t width; // of every window
    struct row *rows;
    struct column *columns;
    uint32_t *order, order_count; // of the rows: successors first
    bool has_loops;
    by_choice *lookahead; // for the row being valued
    float *former_values;
    hw_path_step_vec *steps; // NULL until the last sweep
};

static inline float value_at(const struct row *row, uint32_t new)
{
    return row->values[HW_MIN(new - row->first, row->width)];
}

// Going on from a new block by the edge that is best for `row`. A table's edges are all alike.
static inline float best_edge(const struct aligner *aligner, const struct row *row, uint32_t new,
                              const float *costs, uint32_t *edge)
{
    const struct column *column = &aligner->columns[new];
    float first = value_at(row, column->next[0]) - costs[0];
    float second = value_at(row, column->next[1]) - costs[1];
    float best = HW_MAX(first, second);
    *edge = second > first;
    for (uint32_t i = 2; i < column->degree; i++) {
        float other = value_at(row, aligner->new->blocks[new].edges[i].target) - costs[0];
        if (other > best) {
            best = other;
            *edge = i;
        }
    }
    return best;
}

// Sends the counts along the best moves, once the rows have their values.
hw_error *hw_align_trace_back(struct aligner *aligner, hw_path_step_vec *steps);
