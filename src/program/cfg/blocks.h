// Cuts a disassembly into blocks, and joins them with edges. Where blocks start, and where indirect
// jumps lead, is for the caller to say.
#pragma once

#include "program/cfg/disassembly.h"

// Where one indirect jump leads.
struct hw_jump {
    enum hw_exit exit;
    uint32_t target_count;
    const uint32_t *targets; // distinct offsets, ascending
};

// Sets of the offsets at which a block must start.
struct hw_labels {
    uint64_t *all;
    uint64_t *entries, *address_taken, *landing_pads; // each a part of `all`
};

// Starts with the disassembly's own labels.
hw_error *hw_labels_init(struct hw_labels *labels, const struct hw_binary *binary,
                         const struct hw_disassembly *code, struct hw_arena *arena);

// `kind` is one of the sets of `labels`.
static inline void hw_add_label(struct hw_labels *labels, uint64_t *kind, uint64_t offset)
{
    hw_bit_set(labels->all, offset);
    hw_bit_set(kind, offset);
}

bool hw_labels_are_instructions(const struct hw_labels *labels, const struct hw_binary *binary,
                                const struct hw_disassembly *code);

// The offset of the block that the indirect jump `jump` will end.
uint32_t hw_block_start(const struct hw_labels *labels, const struct hw_disassembly *code,
                        const struct hw_transfer *jump);

struct hw_block_plan {
    const struct hw_disassembly *code;
    const struct hw_labels *labels;
    const struct hw_jump *jumps; // one for each indirect jump
    bool joins_dead_jumps;       // a jump after a trap or a tail call joins that block
};

// Scratch space for one thread. A zeroed one is ready.
struct hw_block_former {
    HW_VEC(struct hw_block) blocks;
    hw_u32_vec edges, block_ids;
    HW_VEC(struct hw_site) sites;
    HW_VEC(struct hw_throw) throws;
};

// Fills the blocks, edges, sites and throws of `cfg`.
hw_error *hw_form_blocks(struct hw_block_former *scratch, const struct hw_binary *binary,
                         const struct hw_block_plan *plan, struct hw_arena *arena,
                         struct hw_cfg *cfg);
void hw_block_former_free(struct hw_block_former *scratch);
