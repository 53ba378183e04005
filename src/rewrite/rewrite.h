// Carries out a layout on a binary.
//
// The hot blocks of each function are copied to a new segment, and the original code stays where it
// is and stays valid: every instruction boundary of the input is still a right place to jump or
// return to. So a function's cold blocks need no copy, and whatever way into it is not understood
// still works. docs/optimize.md has the whole argument.
#pragma once

#include "base/output.h"
#include "layout/layout.h"
#include "report/analysis/dyno.h"
#include "rewrite/address_map.h"
#include "rewrite/debug/debug_file.h"

// Why a function is left alone.
#define HW_SKIPS(X)                                                                                \
    X(NONE, "")                                                                                    \
    X(SECTION, "lie outside .text")                                                                \
    X(BY_NAME, "were excluded by name")                                                            \
    X(GENERATED, "are not compiled code, and are found by their addresses")                        \
    X(UNDECODABLE, "overlap others, or are not plainly a series of instructions")                  \
    X(IMMOVABLE, "start with a system call, or have an instruction that cannot be moved")          \
    X(LABEL, "hold data, or a label whose address is taken")                                       \
    X(INSPECTED, "are read as data by the program, or found by their bounds")                      \
    X(NO_ROOM, "are called through pointers, and have no room for a jump to a copy")               \
    X(FAR, "have no way back from the distant new code")                                           \
    X(RELOCATED, "are patched by the dynamic linker")                                              \
    X(UNWIND, "have unwind or exception tables that cannot be moved")

enum hw_skip {
#define X(name, reason) HW_SKIP_##name,
    HW_SKIPS(X)
#undef X
        HW_SKIP_COUNT
};

// Continues "N functions".
const char *hw_skip_reason(enum hw_skip skip);

// A zeroed result is empty.
struct hw_rewritten {
    HW_VEC(enum hw_skip) skips; // for each function of the layout
    struct hw_address_map map;
    uint64_t hot_size;      // of the new code
    uint32_t new_addresses; // functions whose pointers now lead straight to the copy
    uint32_t inlined_calls, promoted_calls;
    uint32_t table_entries;          // that now lead to a copy
    struct hw_debug_file debug_file; // for the caller to save, if it has contents
};

// Fails, with the reason, for a binary that must not be rewritten.
hw_error *hw_check_rewritable(const struct hw_binary *binary);

// Builds the new file, verifies it, and writes it to `output`, for the caller to commit. `cfgs` are
// those of the layout, and their binary has passed hw_check_rewritable().
hw_error *hw_rewrite(const struct hw_cfgs *cfgs, const struct hw_layout *layout,
                     const struct hw_env *env, struct hw_output *output,
                     struct hw_rewritten *result);

void hw_rewritten_free(struct hw_rewritten *result);

// What a rewrite means for the profile. A zeroed one is empty.
struct hw_rewrite_summary {
    struct hw_dyno before, after;
    struct hw_func_group {
        uint32_t func_count;
        uint32_t heaviest; // a function
        uint64_t weight, heaviest_weight;
    } by_skip[HW_SKIP_COUNT]; // those that moved are under HW_SKIP_NONE; PLT entries are nowhere
    uint32_t left_count;
    uint64_t weight;
};

void hw_func_group_add(struct hw_func_group *group, uint32_t func, uint64_t weight);

hw_error *hw_rewrite_summarize(const struct hw_binary *binary, const struct hw_layout *layout,
                               const struct hw_rewritten *result, const struct hw_env *env,
                               struct hw_rewrite_summary *summary);
