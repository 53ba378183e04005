// Counts by function and offset. They need no blocks, so they also describe code that cannot be
// decoded, or that is known only through a BAT. Traces and files become these, and these are laid
// over the CFGs.
#pragma once

#include "base/arena.h"
#include "base/map.h"

enum hw_profile_kind {
    HW_PROFILE_EMPTY, // no count has said which it is
    HW_PROFILE_BRANCHES,
    HW_PROFILE_SAMPLES,
};

struct hw_location {
    uint32_t func; // HW_NONE outside all functions
    uint64_t offset;
};

struct hw_sample_record {
    struct hw_location at;
    uint64_t count;
};

// The instruction at `code` touched `address`.
struct hw_access_count {
    struct hw_location code;
    uint64_t address, count;
};

enum hw_branch_kind {
    HW_BRANCH_TAKEN,
    HW_BRANCH_FALL_THROUGH,     // from the last instruction of a block into the next
    HW_BRANCH_RECURSIVE_RETURN, // the same past a call, by a return from the function itself
    HW_BRANCH_PAST_TABLE,       // the same, by a range that a table jump to the next block is in
    HW_BRANCH_EDGE,             // taken or not, but no call
    HW_BRANCH_DEPARTURE,        // taken; if it enters a function, another count says so
};

struct hw_branch_count {
    uint32_t from, to; // offsets
    uint32_t to_func;  // or HW_NONE
    uint8_t kind;      // enum hw_branch_kind
    uint64_t count, mispredicts;
};
typedef HW_VEC(struct hw_branch_count) hw_branch_vec;

// Some of the branches that start in one function, or outside all. There may be none.
struct hw_branch_run {
    uint32_t func;
    bool is_translated; // its offsets are those of the binary that this one was made from
    const struct hw_branch_count *at;
    size_t count;
};

// A zeroed one is empty.
struct hw_offset_counts {
    enum hw_profile_kind kind;
    bool is_translated; // it came through BAT, which knows only the block of most branches
    HW_VEC(struct hw_branch_run) runs;
    HW_VEC(struct hw_sample_record) samples;
    HW_VEC(struct hw_access_count) accesses;
    struct hw_arena arena;
};

// Adds a run with a copy of `branches`, which are then empty. Nothing is added for none.
hw_error *hw_offsets_add_run(struct hw_offset_counts *offsets, uint32_t func,
                             hw_branch_vec *branches);

bool hw_offsets_are_empty(const struct hw_offset_counts *offsets);
void hw_offsets_free(struct hw_offset_counts *offsets);
