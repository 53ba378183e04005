// The parts of a YAML profile that hold pseudo probes: a block's `probes`, a function's
// `inline_tree`, and the `pseudo_probe_desc` table to which the trees refer.
#pragma once

#include "bolt/formats.h"

struct hw_probe_use {
    uint64_t value, detail, uses;
    uint32_t id; // of its key
};

// Distinct values, to be listed with the most used first, so that those get the shortest indices.
struct hw_probe_tally {
    struct hw_strings keys;
    HW_VEC(struct hw_probe_use) items;
    hw_u32_vec positions; // by id
};

// The probes that one inline node has in a block.
struct hw_node_probes {
    const struct hw_yaml_probe *at;
    uint32_t count;
};

struct hw_probe_writer {
    enum hw_probe_encoding encoding;
    struct hw_probe_tally functions; // GUIDs, with the checksum as detail
    struct hw_probe_tally checksums;
};

// Space for one thread to sort out one block's probes.
struct hw_probe_scratch {
    HW_VEC(struct hw_yaml_probe) probes;
    HW_VEC(struct hw_node_probes) nodes;
};
void hw_probe_scratch_free(struct hw_probe_scratch *scratch);

// Makes the table from the trees of `profile`. `writer` is zeroed, but for its encoding.
hw_error *hw_probe_writer_init(struct hw_probe_writer *writer, const struct hw_profile *profile);
void hw_probe_writer_free(struct hw_probe_writer *writer);

// Each of these writes whole lines, or nothing if there is nothing to say.
hw_error *hw_write_block_probes(const struct hw_probe_writer *writer,
                                struct hw_probe_scratch *scratch, const struct hw_yaml_block *block,
                                struct hw_buf *text);
void hw_write_inline_tree(const struct hw_probe_writer *writer,
                          const struct hw_yaml_func *yaml_func, struct hw_buf *text);
void hw_write_probe_table(const struct hw_probe_writer *writer, struct hw_buf *text);
