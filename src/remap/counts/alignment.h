// The old and the new graph of one function, and the steps that join them.
#pragma once

#include "remap/blocks/align.h"
#include "remap/state.h"

struct hw_alignment {
    struct hw_remapping *remapping;
    const struct hw_graph *old, *new;
    struct hw_arena *scratch;
    struct hw_scorer scorer;
    hw_path_step_vec steps;
};

// Appends what the steps put on the new code, times `scale`.
hw_error *hw_estimate_steps(const struct hw_alignment *alignment, double scale,
                            hw_estimate_vec *estimates);

// Notes in `func`, which is the old function `name`, what became of its own blocks.
hw_error *hw_count_block_matches(const struct hw_alignment *alignment, struct hw_old_func *func,
                                 uint32_t name);
