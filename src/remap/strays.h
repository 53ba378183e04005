// Calls that only one of the two versions of a function makes: signs of inlining or outlining.
#pragma once

#include "remap/align.h"
#include "remap/state.h"

// Two shapes and the steps that join them.
struct hw_alignment {
    struct hw_remapping *remapping;
    const struct hw_shape *old, *new;
    struct hw_arena *scratch;
    struct hw_likeness likeness;
    hw_path_step_vec steps;
};

struct hw_stray {
    struct hw_graft graft; // without its guest
    uint32_t callee;
};

struct hw_strays {
    struct hw_stray *at;
    size_t count;
};

// Finds those that are hot enough to matter.
hw_error *hw_find_strays(const struct hw_alignment *alignment, struct hw_arena *arena,
                         struct hw_strays *old, struct hw_strays *new);

// Grafts their callees onto both shapes. The new callees have been hashed.
hw_error *hw_graft_strays(const struct hw_remapping *remapping, struct hw_strays old_strays,
                          struct hw_strays new_strays, struct hw_arena *arena, struct hw_shape *old,
                          struct hw_shape *new);
