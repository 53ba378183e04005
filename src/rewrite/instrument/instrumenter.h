// The steps of hw_add_counters(), in their order, and what they share. Only this folder includes
// it.
#pragma once

#include "rewrite/build.h"
#include "rewrite/instrument/counting.h"
#include "rewrite/instrument/instrument.h"

typedef HW_VEC(struct hw_pair) hw_pair_vec;

// What goes with one function of the IR.
struct hw_probed_func {
    hw_pair_vec edges; // by counter, as in the descriptor
    uint32_t indirect_sites;
    uint8_t patch_offset,
        patch_size; // as in struct hw_copy; the entry patch leads to the last block
};

struct hw_instrumenter {
    const struct hw_binary *binary;
    const struct hw_counting *counting;
    const struct hw_counts_file *file;
    const struct hw_env *env;
    struct hw_binary *runtime;
    struct hw_analysis analysis;
    struct hw_ir ir;
    HW_VEC(struct hw_probed_func) probed; // beside the functions of the IR
    hw_pair_vec exits; // sorted: GOT slots, and the enum hw_special_site of the function in each
    struct hw_descriptor descriptor;
    struct hw_build build;
};

// entry_patches.c
void hw_find_entry_patch(const struct hw_instrumenter *it, const struct hw_body *body,
                         struct hw_probed_func *probed);
void hw_route_through_patches(struct hw_instrumenter *it);
void hw_put_entry_patches(struct hw_instrumenter *it);

// exits.c
hw_error *hw_find_exits(struct hw_instrumenter *it);
// The enum hw_special_site for a transfer to a function such as _exit() or execve(); else 0.
uint32_t hw_exit_site(const struct hw_instrumenter *it, const struct hw_body *body,
                      const struct hw_op *op);

// probes.c
hw_error *hw_add_probes(struct hw_instrumenter *it);
// Gives the probes the addresses of their counters and of the run-time part.
void hw_link_probes(struct hw_instrumenter *it, uint64_t enter_probe);

// tables.c. The first lays out the descriptor's zeroed data from address 0, and the second moves
// it.
void hw_plan_data(struct hw_instrumenter *it);
void hw_move_data(struct hw_descriptor *descriptor, uint32_t address);
hw_error *hw_put_counting_tables(struct hw_instrumenter *it);

// exactness.c
hw_error *hw_measure_exactness(const struct hw_instrumenter *it, struct hw_exactness *exactness);
