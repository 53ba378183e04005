// Control-flow graphs, built only for the functions that are asked for.
//
// A CFG has the blocks and edges that the CPU can run, and depends on the binary alone, never on
// which others are built. Offsets count from the start of the function. A CFG never changes once it
// is built; counts live beside it. A .cold part has its own, and is reached as by a tail call.
#pragma once

#include "base/sort.h"
#include "program/binary.h"

// How a block ends, and so what its successors are, in order.
enum hw_exit {
    HW_EXIT_FALL,               // the next block, if any; the last instruction may be a call
    HW_EXIT_BRANCH,             // the target, then the next block
    HW_EXIT_BRANCH_JUMP,        // a branch, then a jump: their two targets
    HW_EXIT_JUMP,               // the target
    HW_EXIT_TABLE,              // a switch or a computed goto: its distinct targets, by offset
    HW_EXIT_BRANCH_TAIL_CALL,   // a conditional tail call: the next block
    HW_EXIT_TAIL_CALL,          // none, as for all that follow
    HW_EXIT_INDIRECT_TAIL_CALL, // an indirect jump that passes for one
    HW_EXIT_INDIRECT_JUMP,      // one that is not understood
    HW_EXIT_RETURN,
    HW_EXIT_TRAP,
};

struct hw_block {
    uint32_t offset, size;
    uint32_t last_offset; // of its last instruction
    uint32_t insn_count;
    uint32_t first_edge, edge_count;
    uint8_t exit;              // enum hw_exit
    bool is_entry : 1;         // a symbol names it, or another function branches to it
    bool is_address_taken : 1; // a label that a computed goto may lead to
    bool is_landing_pad : 1;
    bool ends_in_call : 1; // its very last instruction is a call or a conditional tail call
};

// An instruction that leaves the function, other than a return: a call, a tail call, or an indirect
// jump without a table.
struct hw_site {
    uint64_t target; // 0 if it is indirect
    uint32_t offset;
    uint32_t block;
};

// A call in `block` may throw to the landing pad `pad`. That is no edge.
struct hw_throw {
    uint32_t block, pad;
};

struct hw_jump_table {
    uint64_t address;
    uint32_t entry_count; // by its bounds check, or else up to the next object or foreign entry
    uint32_t block;       // a block that jumps through it; the table is listed for each
    uint8_t entry_size;   // 8 for addresses
    bool is_relative;     // they are 4-byte distances from `address`
    bool is_guess;        // it is only one of those that the block may be using
};

static inline struct hw_jump_table hw_jump_table_of(const struct hw_table_access *access,
                                                    uint32_t entry_count)
{
    bool is_relative = access->base == access->address && access->entry_size == 4 && !access->shift;
    return (struct hw_jump_table){access->address, entry_count, .entry_size = access->entry_size,
                                  is_relative};
}

struct hw_cfg {
    uint32_t func;
    uint32_t block_count, edge_count, site_count, throw_count, table_count;
    const struct hw_block *blocks; // in address order; none if the function cannot be decoded
    const uint32_t *edges;         // each edge's target block
    const struct hw_site *sites;   // by offset
    const struct hw_throw *throws; // by block
    const struct hw_jump_table *tables;
    const uint64_t *starts; // a set of the offsets of its instructions
    const struct hw_disassembly *disassembly;
    bool is_excluded; // by name, in the options
};

struct hw_cfg_options {
    bool trap_falls_through, halt_falls_through;
    // Comma-separated regular expressions for names that are excluded, or that alone are not.
    const char *skip_funcs, *only_funcs;
};

// An instruction that points past the start of another function.
struct hw_reference {
    uint64_t source, target;
    uint32_t from, to; // functions
    uint8_t flags;     // enum hw_insn_flags
};
typedef HW_VEC(struct hw_reference) hw_reference_vec;

// The CFGs of one binary.
struct hw_cfgs {
    const struct hw_binary *binary;
    struct hw_cfg_options options;
    const struct hw_cfg **by_func; // NULL where none has been asked for
    hw_reference_vec entries;      // what makes the entry points of those that have been
    struct hw_arena arena;
};

// `options` may be NULL.
hw_error *hw_cfgs_init(struct hw_cfgs *cfgs, const struct hw_binary *binary,
                       const struct hw_cfg_options *options);

// Builds the missing CFGs among `funcs`, which may repeat, and those of their fragments and
// parents. Each call searches all code once for branches into them, so ask for many at a time.
hw_error *hw_cfgs_build(struct hw_cfgs *cfgs, const uint32_t *funcs, size_t count,
                        const struct hw_env *env);

void hw_cfgs_free(struct hw_cfgs *cfgs);

// For a CFG that is about to be searched, and is unlikely to be in the cache.
static inline void hw_cfg_prefetch(const struct hw_cfg *cfg)
{
    hw_prefetch(cfg->blocks, cfg->block_count * sizeof *cfg->blocks);
    hw_prefetch(cfg->edges, cfg->edge_count * sizeof *cfg->edges);
}

// The block that holds `offset`, or HW_NONE.
static inline uint32_t hw_block_at(const struct hw_cfg *cfg, uint64_t offset)
{
    uint32_t block = (uint32_t)hw_rank(cfg->blocks, cfg->block_count, offset, offset) - 1;
    bool holds = block != HW_NONE && offset - cfg->blocks[block].offset < cfg->blocks[block].size;
    return holds ? block : HW_NONE;
}

// The block that starts at `offset`, or HW_NONE.
static inline uint32_t hw_block_starting_at(const struct hw_cfg *cfg, uint64_t offset)
{
    uint32_t block = hw_block_at(cfg, offset);
    return block != HW_NONE && cfg->blocks[block].offset == offset ? block : HW_NONE;
}

// The first edge between two blocks, or HW_NONE.
static inline uint32_t hw_edge_between(const struct hw_cfg *cfg, uint32_t from, uint32_t to)
{
    const struct hw_block *block = &cfg->blocks[from];
    uint32_t edge = block->first_edge, end = edge + block->edge_count;
    if (block->edge_count > 2)
        edge +=
            (uint32_t)HW_MAX(hw_rank_sized(cfg->edges + edge, block->edge_count, 4, 0, 4, to), 1) -
            1;
    for (end = HW_MIN(end, edge + 2); edge < end; edge++)
        if (cfg->edges[edge] == to)
            return edge;
    return HW_NONE;
}

// Whether a block ends in a computed goto, which has an edge to every label.
static inline bool hw_is_goto(const struct hw_cfg *cfg, const struct hw_block *block)
{
    return block->exit == HW_EXIT_TABLE && block->edge_count &&
           cfg->blocks[cfg->edges[block->first_edge]].is_address_taken;
}

// The edge by which a block runs into the next one without a taken branch, or HW_NONE.
static inline uint32_t hw_fall_through_edge(const struct hw_block *block)
{
    uint32_t nth = block->exit == HW_EXIT_BRANCH;
    bool may_fall = nth || block->exit == HW_EXIT_FALL || block->exit == HW_EXIT_BRANCH_TAIL_CALL;
    return may_fall && nth < block->edge_count ? block->first_edge + nth : HW_NONE;
}

// The offset of the instruction from which a block's first edge leaves: its last, unless a jump
// follows a branch.
static inline uint32_t hw_branch_offset(const struct hw_cfg *cfg, const struct hw_block *block)
{
    return block->exit == HW_EXIT_BRANCH_JUMP
               ? (uint32_t)hw_bit_previous(cfg->starts, block->last_offset)
               : block->last_offset;
}

// The site at `offset`, or NULL.
static inline const struct hw_site *hw_site_at(const struct hw_cfg *cfg, uint64_t offset)
{
    size_t rank = hw_rank(cfg->sites, cfg->site_count, offset, offset);
    return rank > 0 && cfg->sites[rank - 1].offset == offset ? &cfg->sites[rank - 1] : NULL;
}

// Decodes the instruction at `offset` as the CFG sees it: a branch or call to the padding just past
// the function's end is a nop. Within a block this cannot fail.
bool hw_cfg_decode(const struct hw_binary *binary, const struct hw_func *func, uint32_t offset,
                   struct hw_insn *insn);

// Tables of 4-byte distances lie side by side, and one's entries may pass for more of the one
// before. This gives the function that has a table at `address`, unless that is `func` or one of
// its fragments; else HW_NONE.
uint32_t hw_other_table_owner(const struct hw_binary *binary, uint32_t func, uint64_t address);
