// Minimum-cost circulation: whole numbers on arcs that balance at every node and stay as near as
// they can to what was observed on each.
#pragma once

#include "base/vec.h"

// A flow f costs `weight * (f - count * log f)`, which is least at f = count. That is the
// negative log-likelihood of a Poisson observation. With a count of 0 it is a plain price per unit.
struct hw_observation {
    double count, weight;
};

// Observed counts are held to this, which keeps all sums far from overflow.
#define HW_MAX_OBSERVED 0x1p40

struct hw_arc {
    uint32_t from, to;
    struct hw_observation observed;
    int64_t flow; // the result
};

// Sets the flow of each arc. Nodes are numbered from 0, and node 0 is the root: all flow is
// connected to it, so a cycle carries nothing unless something enters it, where arcs allow that.
hw_error *hw_circulate(struct hw_arc *arcs, size_t arc_count, uint32_t node_count);
