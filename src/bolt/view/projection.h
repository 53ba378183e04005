// The state of one hw_bolt_view_add(). Nothing outside this folder includes this.
#pragma once

#include "bolt/cpu.h"
#include "bolt/view.h"
#include "program/cfg/blocks.h"

// What BOLT makes of an indirect jump before it has blocks.
struct hw_jump_guess {
    enum hw_exit exit; // a table, a tail call, a jump that is not understood, or a direct one
    struct hw_dispatch dispatch;
    uint32_t target; // of a direct one
};

struct hw_projected {
    struct hw_bolt_cfg *bolt;
    const struct hw_cfg *truth;
    const struct hw_func *func;
    struct hw_labels
        labels; // here `address_taken` are the cases of its tables, until blocks are cut
    struct hw_jump_guess *guesses;
    bool is_broken; // BOLT cannot cut it into blocks
};

struct hw_bolt_table {
    uint64_t address;
    uint32_t func;
    uint32_t entry_count;
    bool is_relative;
};
typedef HW_VEC(struct hw_bolt_table) hw_bolt_table_vec;

struct hw_projection_worker {
    struct hw_arena results, labels, scratch;
    struct hw_block_former former;
    hw_bolt_table_vec tables;
    hw_u32_vec targets;
} HW_OWN_CACHE_LINES;

struct hw_projection {
    struct hw_bolt_view *view;
    const struct hw_cfgs *cfgs;
    const struct hw_binary *binary;
    HW_VEC(struct hw_projected) funcs; // in address order
    struct hw_projected **of;          // by function; NULL for the others
    hw_bolt_table_vec tables;          // by address
    struct hw_projection_worker *workers;
    unsigned worker_count;
};

// Whether the data at `address` passes for a jump table of `func`.
bool hw_passes_for_table(const struct hw_binary *binary, uint32_t func, uint64_t address,
                         bool is_relative);

// The stages for indirect jumps, in their order. The last one completes `func`'s `tables`.
hw_error *hw_guess_jumps(const struct hw_binary *binary, struct hw_projection_worker *worker,
                         struct hw_projected *func);
hw_error *hw_read_bolt_tables(struct hw_projection *projection);
hw_error *hw_decide_jumps(const struct hw_projection *projection,
                          struct hw_projection_worker *worker, struct hw_projected *func,
                          struct hw_jump *jumps);

static inline void hw_refuse(struct hw_projected *func, enum hw_refusal refusal)
{
    if (func->bolt->refusal == HW_REFUSAL_NONE)
        func->bolt->refusal = refusal;
}

static inline void hw_add_entry(struct hw_projected *func, uint64_t offset)
{
    hw_add_label(&func->labels, func->labels.entries, offset);
}

static inline bool hw_mark_is_entry(const struct hw_binary *binary, const struct hw_func *func,
                                    const struct hw_mark *mark)
{
    if (mark->kind == HW_MARK_OWN_CODE)
        return !binary->arch->splits_addresses;
    // BOLT reads dynamic relocations before it makes functions of unwind records without a symbol.
    return mark->kind == HW_MARK_DYNAMIC ? func->kind == HW_FUNC_SYMBOL
                                         : mark->kind != HW_MARK_DATA;
}
