// The stages of building CFGs. Nothing outside this folder includes this.
//
// A function's blocks depend on whoever branches into it. So the wanted functions are disassembled
// first, then all other code is searched for such branches, and only then are blocks cut: for a
// function and its fragments together, since they share jump tables and landing pads.
#pragma once

#include "program/cfg/blocks.h"

// A wanted function.
struct hw_pending {
    struct hw_cfg *cfg;
    struct hw_disassembly *code;
    struct hw_labels labels; // these live only while its blocks are being cut
    struct hw_jump *jumps;
};

struct hw_cfg_worker {
    struct hw_arena results, scratch;
    struct hw_disassembler disassembler;
    struct hw_block_former former;
    hw_reference_vec references; // from the code that is not wanted
    hw_u64_vec sources;
} HW_OWN_CACHE_LINES;

struct hw_cfg_builder {
    struct hw_cfgs *cfgs;
    const struct hw_binary *binary;
    const struct hw_env *env;
    HW_VEC(struct hw_pending) pending; // in address order
    struct hw_pending **pending_of;    // by function; NULL for those that are not wanted
    struct hw_cfg_worker *workers;
    unsigned worker_count;
};

hw_error *hw_exclude_by_name(struct hw_cfg_builder *builder);
hw_error *hw_scan_other_code(struct hw_cfg_builder *builder);

// Fills the function's `jumps` and `tables`, and labels their targets, also in its fragments. The
// `block` of each table is still the offset of its jump.
hw_error *hw_resolve_jumps(const struct hw_cfg_builder *builder, struct hw_cfg_worker *worker,
                           struct hw_pending *func);
