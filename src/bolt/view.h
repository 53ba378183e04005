// CFGs as BOLT 22 sees them, which is what its profiles number and hash.
//
// They are projected from the true CFGs, and differ where BOLT misses a jump table or a computed
// goto, reads past the end of a table, or gives up on a function. BOLT decodes only the functions
// that a profile lists, and what it makes of one depends on the others: so a view is of a set.
#pragma once

#include "program/cfg/cfg.h"

// Why BOLT builds no CFG for a function. Its formats then hold only the function's taken branches.
#define HW_REFUSALS(X)                                                                             \
    X(NONE, "")                                                                                    \
    X(PLT, "it is a PLT entry")                                                                    \
    X(OVERLAP, "it overlaps another symbol or unwind record")                                      \
    X(FRAGMENT, "it is split into fragments, and there are no link-time relocations")              \
    X(STATIC_INIT, "it is the _init of a static program")                                          \
    X(SKIPPED, "it was excluded by name")                                                          \
    X(UNDECODABLE, "some of its bytes are not instructions")                                       \
    X(COUNTING_BRANCH, "it has a loop or jrcxz instruction")                                       \
    X(MISALIGNED_LABEL, "a branch leads into the middle of an instruction")                        \
    X(PADDING, "the bytes after it are not padding")

enum hw_refusal {
#define X(name, reason) HW_REFUSAL_##name,
    HW_REFUSALS(X)
#undef X
};

const char *hw_refusal_reason(enum hw_refusal refusal);

struct hw_bolt_cfg {
    struct hw_cfg cfg;       // it has blocks if the true CFG does, even if BOLT gives up
    const uint32_t *entries; // the offsets of the secondary entry points, even without blocks
    uint32_t entry_count;
    uint32_t max_size; // the function's, or only its size if what follows is not its padding
    uint8_t refusal;   // enum hw_refusal
    bool is_simple;    // llvm-bolt would optimize the function
    bool is_true;      // it has the true CFG's blocks and edges
};

// A zeroed view is empty.
struct hw_bolt_view {
    const struct hw_bolt_cfg **by_func; // NULL for those outside the set
    struct hw_arena arena;
};

// Adds `funcs` and their fragments, as far as they have CFGs. NULL stands for all that do.
hw_error *hw_bolt_view_add(struct hw_bolt_view *view, const struct hw_cfgs *cfgs,
                           const uint32_t *funcs, size_t count, const struct hw_env *env);
void hw_bolt_view_free(struct hw_bolt_view *view);

// Adds to `funcs`, and builds the CFGs of, the functions whose jump tables BOLT would take for more
// of theirs. With these in the set, the blocks of `funcs` do not depend on what else is.
hw_error *hw_add_table_neighbours(struct hw_cfgs *cfgs, hw_u32_vec *funcs,
                                  const struct hw_env *env);

// Which entry point is at `offset`, counted by address; 0 if none is. `bolt` may be NULL.
static inline uint32_t hw_entry_number(const struct hw_bolt_cfg *bolt, uint64_t offset)
{
    size_t rank = bolt ? hw_rank_sized(bolt->entries, bolt->entry_count, 4, 0, 4, offset) : 0;
    return rank && bolt->entries[rank - 1] == offset ? (uint32_t)rank : 0;
}

// Replaces `order` with the blocks by their numbers: all in address order, or else those that
// BOLT's depth-first walk reaches.
hw_error *hw_number_blocks(const struct hw_binary *binary, const struct hw_cfg *cfg,
                           bool is_depth_first, hw_u32_vec *order);
