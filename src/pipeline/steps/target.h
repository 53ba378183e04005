// The binary that a job is about, with its CFGs, and the way in which profiles are read for it.
#pragma once

#include "counts/attribute.h"
#include "trace/perf.h"

struct hw_load_options {
    struct hw_binary_options binary;
    struct hw_cfg_options cfg;
    struct hw_perf_options perf;
    struct hw_attribute_options attribute;
    const char *symfs; // the root of the paths in recordings, or NULL
    // Earlier outputs that may have run, or NULL: the one that was named in place of the binary,
    // and the file or overlay that the job is about to replace.
    const char *given_output, *replaced_output;
    bool untranslated;      // describe a rewritten binary as it runs, not the one it was made from
    bool shares_profiles;   // fdata and YAML may also be of other binaries, whose functions are no
                            // sign of age
    bool keeps_small_pages; // an optimized file is to ask for no huge ones
    bool allow_empty;       // a profile that misses the binary altogether is no error
};

// The options for the reader of recordings, with what the others imply.
struct hw_perf_options hw_perf_options_of(const struct hw_load_options *options);

struct hw_target {
    struct hw_load_options options;
    const struct hw_env *env;
    struct hw_binary *binary;
    struct hw_cfgs cfgs;
    struct hw_bat bat; // empty unless profiles are translated
};

// `target` starts out zeroed, and borrows `env` and the strings of `options`.
hw_error *hw_target_open(struct hw_target *target, const char *path,
                         const struct hw_load_options *options, const struct hw_env *env);
void hw_target_close(struct hw_target *target);

// The two halves of hw_target_open(). Reading a profile needs only the first.
hw_error *hw_target_open_headers(struct hw_target *target, const char *path,
                                 const struct hw_load_options *options, const struct hw_env *env);
hw_error *hw_target_analyse(struct hw_target *target);

// The table through which its profiles are translated, or NULL.
static inline const struct hw_bat *hw_target_bat(const struct hw_target *target)
{
    return target->binary->is_rewritten && !target->options.untranslated ? &target->bat : NULL;
}
