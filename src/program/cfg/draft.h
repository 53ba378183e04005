// The stages of building CFGs. Nothing outside this folder includes this.
//
// A function's blocks depend on other code: on whoever branches into it, and on where the next jump
// table starts. So all wanted functions are first swept into drafts, then learn of each other and
// of the code that was not decoded, and only then are cut into blocks.
#pragma once

#include "dwarf/eh_frame.h"
#include "program/cfg/cfg.h"

// An instruction that calls, branches, jumps, returns or traps.
struct hw_transfer {
    uint64_t target;
    uint32_t offset;
    uint8_t size, flow, flags;
};

struct hw_indirect_jump {
    enum hw_exit guess; // HW_EXIT_TABLE, HW_EXIT_INDIRECT_TAIL_CALL or HW_EXIT_INDIRECT_JUMP
    struct hw_dispatch dispatch;
    uint32_t after_pop; // the end of the last instruction before it that pops
};

struct hw_draft {
    uint32_t id;
    const struct hw_func *func;
    uint32_t end; // of the last instruction
    uint32_t max_size;
    uint8_t refusal;
    bool is_broken; // it will have no blocks
    bool is_simple, is_excluded;

    // Sets of offsets.
    uint64_t *starts;  // of instructions
    uint64_t *labels;  // where a block must start
    uint64_t *entries; // the labels that are entry points
    uint64_t *cases;   // the labels that a jump table leads to

    const struct hw_transfer *transfers;
    const struct hw_indirect_jump *indirect_jumps; // one for each such transfer
    uint32_t transfer_count;
};

// Code that points past the start of another function.
struct hw_reference {
    uint64_t target;
    uint32_t from, to; // functions
    bool is_counting_branch;
};

struct hw_table {
    uint64_t address;
    uint32_t func;
    uint32_t entry_count;
    bool is_relative;
};

// What one thread owns.
struct hw_cfg_worker {
    struct hw_arena drafts, results;
    HW_VEC(struct hw_reference) references;
    HW_VEC(struct hw_table) tables;

    // Scratch space for one function.
    HW_VEC(struct hw_transfer) transfers;
    HW_VEC(struct hw_indirect_jump) indirect_jumps;
    hw_u64_vec leads;
    struct hw_lsda lsda;
    HW_VEC(struct hw_block) blocks;
    hw_u32_vec edges, cases, block_ids;
    HW_VEC(struct hw_site) sites;
    HW_VEC(struct hw_throw) throws;
    HW_VEC(struct hw_jump_table) jump_tables;
} HW_OWN_CACHE_LINES;

struct hw_cfg_builder {
    struct hw_cfgs *cfgs;
    const struct hw_binary *binary;
    const struct hw_env *env;
    HW_VEC(struct hw_draft) drafts; // in address order
    struct hw_draft **draft_of;     // by function; NULL for those that are not wanted
    HW_VEC(struct hw_table) tables; // by address
    struct hw_cfg_worker *workers;
    unsigned worker_count;
};

// The stages, in their order. Those that are an hw_task take the index of a draft.
hw_error *hw_refuse_by_name(struct hw_cfg_builder *builder);
hw_task hw_sweep_draft;
hw_error *hw_scan_other_code(struct hw_cfg_builder *builder);
hw_error *hw_read_tables(struct hw_cfg_builder *builder);
hw_task hw_form_blocks;

// The first step of hw_form_blocks().
void hw_review_draft(const struct hw_binary *binary, struct hw_draft *draft);

// Whether the data at `address` passes for a jump table of `func`.
bool hw_is_table(const struct hw_binary *binary, uint32_t func, uint64_t address, bool is_relative);
uint64_t hw_table_target(const struct hw_binary *binary, const struct hw_table *table,
                         uint32_t index);

// Records that code in `from` points at `target`, unless that is the start of a function.
hw_error *hw_note_reference(const struct hw_binary *binary, struct hw_cfg_worker *worker,
                            uint32_t from, const struct hw_insn *insn);

static inline void hw_draft_refuse(struct hw_draft *draft, enum hw_refusal refusal)
{
    if (draft->refusal == HW_REFUSAL_NONE)
        draft->refusal = refusal;
}

static inline void hw_draft_add_entry(struct hw_draft *draft, uint64_t offset)
{
    hw_bit_set(draft->labels, offset);
    hw_bit_set(draft->entries, offset);
}
