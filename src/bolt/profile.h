// What a BOLT file says: counts on named functions. It needs no binary.
//
// fdata has records, which place counts by offset. YAML has functions, which place them by block,
// with the hashes and probes that let them outlive a build; its records are only what those blocks
// cannot hold. Here the `func` of a location is an index in `funcs`.
#pragma once

#include "counts/offsets.h"
#include "program/probes.h"

struct hw_branch_record {
    struct hw_location from, to;
    uint64_t count, mispredicts;
};

// Whether a branch stays inside its function. One to the function's start enters it anew.
static inline bool hw_branch_is_inner(const struct hw_branch_record *record)
{
    return record->to.func == record->from.func && record->to.offset != 0;
}

// The `func` of `data` names a data symbol. Without one, the offset is an address.
struct hw_memory_record {
    struct hw_location code, data;
    uint64_t count;
};

struct hw_yaml_edge {
    uint32_t target; // a block id
    uint64_t count, mispredicts;
};

struct hw_yaml_call {
    uint32_t offset; // from the start of the block
    uint32_t callee; // an index in `funcs`, or HW_NONE
    uint32_t entry;  // 0 for the callee's start, then its secondary entries by address
    uint32_t probe;  // the index of the call probe here, or 0
    uint32_t probe_node;
    bool probe_is_indirect;
    uint64_t count, mispredicts;
};

// Call probes are here only if the file gave no offset for them.
struct hw_yaml_probe {
    uint32_t node, index;
    uint8_t kind; // enum hw_probe_kind
};

// The order of a block's probes.
int hw_yaml_probe_compare(const void *a, const void *b);
void hw_yaml_probes_sort(struct hw_yaml_probe *probes, size_t count);

static inline void hw_call_set_probe(struct hw_yaml_call *call, const struct hw_yaml_call *from)
{
    call->probe = from->probe;
    call->probe_node = from->probe_node;
    call->probe_is_indirect = from->probe_is_indirect;
}

// Of a call that has one.
static inline struct hw_yaml_probe hw_call_probe(const struct hw_yaml_call *call)
{
    return (struct hw_yaml_probe){call->probe_node, call->probe,
                                  call->probe_is_indirect ? HW_PROBE_INDIRECT_CALL : HW_PROBE_CALL};
}

// Whether the item records no call, and is there only to give a probe its offset.
static inline bool hw_call_is_only_probe(const struct hw_yaml_call *call)
{
    return call->probe && call->callee == HW_NONE && call->count == 0 && call->mispredicts == 0;
}

struct hw_yaml_block {
    uint32_t id, insn_count;
    uint64_t hash;
    uint64_t entered; // from outside the function: YAML's `exec`
    uint64_t samples; // YAML's `events`
    uint32_t edge_count, call_count, probe_count;
    struct hw_yaml_edge *edges;
    struct hw_yaml_call *calls;
    struct hw_yaml_probe *probes; // by node, kind and index, with repeats
};

enum { HW_MAX_YAML_BLOCKS = 1 << 22 }; // the most for `cfg_block_count`

// One function as YAML lists it. Its arrays live in the profile's arena.
struct hw_yaml_func {
    uint32_t func;   // an index in `funcs`
    uint32_t number; // `fid`
    uint64_t hash;
    uint64_t entered;              // at offset 0: `exec`
    uint64_t entered_from_outside; // from outside the binary: `extern`
    uint32_t cfg_block_count;      // `nblocks`, listed or not
    uint32_t block_count, node_count;
    struct hw_yaml_block *blocks; // by id
    struct hw_inline_node *nodes; // the inline tree, breadth first
};

// A zeroed profile is empty.
struct hw_profile {
    enum hw_profile_kind kind;
    struct hw_strings events; // as perf prints them
    bool is_translated;       // it came through BAT: fdata's `boltedcollection`

    // Only YAML has these. The strings live in the arena, and may be NULL.
    const char *binary_name, *build_id, *origin;
    bool dfs_order;
    bool has_std_hashes; // from an old BOLT, before XXH3
    bool needs_bitmask;  // it was read from that encoding, or has call probes without offsets

    const char *warning; // what the user should know about the file that it was read from, or NULL

    struct hw_strings funcs; // the names, unescaped

    HW_VEC(struct hw_branch_record) branches;
    HW_VEC(struct hw_sample_record) samples;
    HW_VEC(struct hw_memory_record) memory;

    HW_VEC(struct hw_yaml_func) yaml_funcs; // in the order in which YAML lists them

    struct hw_arena arena;
};

static inline const char *hw_profile_name(const struct hw_profile *profile, uint32_t func)
{
    return profile->funcs.items.at[func].text;
}

// Of all three kinds.
static inline size_t hw_profile_record_count(const struct hw_profile *profile)
{
    return profile->branches.count + profile->samples.count + profile->memory.count;
}

// Gives each of `funcs` its position among the names in byte order, counted from 1.
hw_error *hw_profile_rank_names(const struct hw_profile *profile, hw_u32_vec *ranks);

// Puts the records in fdata's fixed order, by name and offset, and adds up the repeats.
hw_error *hw_profile_sort(struct hw_profile *profile);

// Fills an empty vector with how often each of `funcs` was entered at its start.
hw_error *hw_profile_entries(const struct hw_profile *profile, hw_u64_vec *entries);

// Gives zeroed `copy` all that fdata would hold of `profile`.
hw_error *hw_profile_copy_records(struct hw_profile *copy, const struct hw_profile *profile);

// Whether a sum has stopped at HW_COUNT_MAX.
bool hw_profile_is_saturated(const struct hw_profile *profile);

void hw_profile_free(struct hw_profile *profile);
