// The way between a binary's counts and BOLT's files. Only here do BOLT's block numbers, and what
// it leaves out, matter to a profile.
#pragma once

#include "bolt/hash.h"
#include "bolt/profile.h"
#include "counts/counts.h"
#include "program/bat.h"

// Each of these fills zeroed `counts`, and builds the CFGs that it needs. What the format has no
// place for is restored from the flow around it.

hw_error *hw_counts_from_fdata(struct hw_counts *counts, struct hw_cfgs *cfgs,
                               const struct hw_profile *profile, const struct hw_env *env);

// All the weight of a function whose hash differs is misfit.
hw_error *hw_counts_from_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                              const struct hw_profile *profile, const struct hw_env *env);

// The same, for a caller that knows the function (or HW_NONE) behind each of the profile's names.
// It adds to `hashes` those that are missing.
hw_error *hw_counts_from_paired_yaml(struct hw_counts *counts, struct hw_cfgs *cfgs,
                                     const struct hw_profile *profile, const uint32_t *funcs,
                                     struct hw_hashes *hashes, const struct hw_env *env);

// These add sorted records to a profile that has none: those that perf2bolt would write.
hw_error *hw_offsets_to_fdata(const struct hw_offset_counts *offsets, const struct hw_cfgs *cfgs,
                              const struct hw_env *env, struct hw_profile *profile);
hw_error *hw_counts_to_fdata(const struct hw_counts *counts, const struct hw_env *env,
                             struct hw_profile *profile);

struct hw_yaml_options {
    bool dfs_order, with_probes;
    bool with_extern; // which perf2bolt never writes, and LLVM 19 rejects
    // Of a rewritten binary. The functions that it lists are described from the profile's records.
    const struct hw_bat *bat;
    const struct hw_hashes *hashes; // that are known already, or NULL
};

// Replaces the header, the functions and the records of `profile` with those of a YAML file.
hw_error *hw_counts_to_yaml(const struct hw_counts *counts, const struct hw_yaml_options *options,
                            const struct hw_env *env, struct hw_profile *profile);
