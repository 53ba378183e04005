// Puts pieces of code in an order in which those that pass control to each other lie close. Blocks
// and functions are ordered alike; a model says what closeness is worth.
#pragma once

#include "base/vec.h"

struct hw_piece {
    uint64_t size; // at least 1
    double heat;   // the bytes executed in it
};

// Control passes `count` times from `offset` in one piece to the start of another.
struct hw_link {
    uint32_t from, to;
    uint64_t offset;
    double count;
};

struct hw_piece_graph {
    HW_VEC(struct hw_piece) pieces;
    HW_VEC(struct hw_link) links;
};

struct hw_chain_model {
    // The worth of one transfer over `distance` bytes, which is negative if it leads backwards.
    double (*score)(int64_t distance);
    // Turns the score that joining two chains adds into the merit of doing so. NULL keeps it.
    double (*merit)(double gain, struct hw_piece a, struct hw_piece b, struct hw_piece all);
    uint32_t max_length;       // in pieces, of any chain
    uint32_t max_split_length; // of a chain that may be cut open to take in another
    bool keeps_first;          // piece 0 is an entry, and stays in front
};

// Fills `order` with the index of each piece.
hw_error *hw_graph_order(const struct hw_piece_graph *graph, const struct hw_chain_model *model,
                         uint32_t *order);

void hw_graph_free(struct hw_piece_graph *graph);
