// The inside of a merge. It is independent of order and grouping because every fact is combined by
// an operation that is: counts by a saturating sum, and the rest by a maximum or a union.
#pragma once

#include "bolt/merge.h"
#include "bolt/records.h"

// Something on which all inputs have to agree, as the first to state it did.
struct hw_merge_fact {
    const char *value, *stated_by; // an input's name; NULL while none has stated it
};

// The inputs that gave a YAML function its CFG and its inline tree.
struct hw_merge_origins {
    const char *cfg, *tree;
};

// The branch counts of a function in the input being added: all, and those of records that no
// earlier input had.
struct hw_merge_totals {
    double all, fresh;
};

struct hw_merge_state {
    // The input being added.
    const char *name, *kept_name;
    hw_quad factor;
    bool is_scaled;                        // the factor is not 1
    hw_u32_vec funcs;                      // for each of its names, the result's
    HW_VEC(struct hw_merge_totals) totals; // likewise

    struct hw_merge_fact format, kind, translation, events, build, block_order, hash_function;
    const char *event_names; // the greatest spelling of `events`, a line for each
    struct hw_arena arena;

    // With `keeps_lone_input`: the first input, until there is a second.
    struct hw_profile lone;
    const char *lone_name;

    struct hw_map record_indices[HW_RECORD_KINDS];
    HW_VEC(struct hw_range) ranges;

    HW_VEC(struct hw_merge_origins) origins; // for each YAML function
    HW_VEC(struct hw_yaml_block) blocks;     // these four are scratch space
    HW_VEC(struct hw_yaml_edge) edges;
    HW_VEC(struct hw_yaml_call) calls;
    HW_VEC(struct hw_yaml_probe) probes;
};

// A count of the input being added, weighted. What ran at all never rounds to nothing.
static inline uint64_t hw_merge_scale(const struct hw_merge_state *state, uint64_t count)
{
    if (!state->is_scaled || count == 0)
        return count;
    hw_quad scaled = count * state->factor + 0.5;
    return scaled >= HW_COUNT_MAX ? HW_COUNT_MAX : HW_MAX((uint64_t)scaled, 1);
}

// agree.c

// The name of the input being added, in a copy that lasts. NULL if memory runs out.
const char *hw_merge_input_name(struct hw_merge_state *state);

// Each checks that the input being added fits those before it, and takes over what it says anew.
hw_error *hw_merge_agree_on_format(struct hw_merge *merge, enum hw_format format);
hw_error *hw_merge_agree_on_profile(struct hw_merge *merge, const struct hw_profile *profile);
hw_error *hw_merge_agree_on_traces(struct hw_merge *merge, const struct hw_traces *traces,
                                   const struct hw_build_id *build_id);

// Replaces `events` with those that were agreed on.
hw_error *hw_merge_list_events(const struct hw_merge_state *state, struct hw_strings *events);

// builds.c

// Keeps what the input being added shows of its build's code. `totals` has been filled in.
hw_error *hw_merge_note_ranges(struct hw_merge_state *state, const struct hw_profile *input);
// Checks that all of it can be of one build.
hw_error *hw_merge_agree_on_code(struct hw_merge *merge);

// records.c and YAML functions.c

hw_error *hw_merge_records(struct hw_merge *merge, const struct hw_profile *input);
hw_error *hw_merge_yaml(struct hw_merge *merge, const struct hw_profile *input);
hw_error *hw_merge_order_yaml(struct hw_profile *result);

// renumber.c

// Whether two lists of one function's blocks can be two ways to cut it.
bool hw_can_renumber(const struct hw_yaml_func *a, const struct hw_yaml_func *b);

// Gives `finer` new blocks, numbered as those of `coarser`. A number may repeat.
hw_error *hw_renumber(struct hw_yaml_func *finer, const struct hw_yaml_func *coarser,
                      struct hw_arena *arena);
