// BOLT's function and block hashes, by which it tells a fresh profile from a stale one.
#pragma once

#include "bolt/view.h"

struct hw_func_hashes {
    uint64_t function;
    const uint64_t *bolt_blocks; // for each block of BOLT's view
    const uint64_t *blocks;      // for each true block, that of BOLT's which it starts in
};

struct hw_hashes {
    struct hw_bolt_view view;
    struct hw_func_hashes *by_func; // with NULL for `blocks` until they are computed
    bool dfs_order;         // set before the first use: function hashes follow the depth-first walk
    uint64_t unknown_insns; // instructions that the tables lack; their hashes differ from BOLT's
    uint64_t first_unknown; // the lowest address of one
    const struct hw_hashes *earlier; // of another view of the same CFGs, to borrow from; or NULL
    struct hw_arena arena;
};

// Adds the hashes of `funcs` to `hashes`, which starts out zeroed. Functions that have them
// already, or that have no blocks, are passed over. If the view lacks any of them, it gets all that
// have CFGs.
hw_error *hw_hashes_compute(struct hw_hashes *hashes, const struct hw_cfgs *cfgs,
                            const uint32_t *funcs, size_t count, const struct hw_env *env);

void hw_hashes_free(struct hw_hashes *hashes);

// The five fields of a block hash.
struct hw_block_hash {
    uint16_t offset;       // modulo 65536
    uint16_t mnemonics;    // the "loose" hash: the set of mnemonics
    uint16_t instructions; // opcodes and operands, in order
    uint8_t predecessors, successors;
};

static inline struct hw_block_hash hw_block_hash_fields(uint64_t hash)
{
    return (struct hw_block_hash){(uint16_t)hash, (uint16_t)(hash >> 16), (uint16_t)(hash >> 32),
                                  (uint8_t)(hash >> 48), (uint8_t)(hash >> 56)};
}
