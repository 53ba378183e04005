// How most jobs begin: from the paths of a binary and its profiles to feedback.
#pragma once

#include "pipeline/steps/feedback.h"

typedef HW_VEC(const char *) hw_path_vec;

struct hw_sources {
    const char *binary; // or a separate debug file, which stands for the program of its build-id
    hw_path_vec profiles;

    const char *old_binary, *old_debug_file; // of the build that was profiled, if it is another
    struct hw_load_options options;
};

static inline void hw_sources_free(struct hw_sources *sources)
{
    hw_vec_free(&sources->profiles);
}

// Fails if `output`, which may be NULL, names any of the sources.
hw_error *hw_check_output(const struct hw_sources *sources, const char *output);

// A zeroed one is empty. It must not move, because the feedback points at the target.
struct hw_loaded {
    struct hw_target target;
    struct hw_feedback feedback;
};

// Opens the binary, and makes feedback of the profiles, of which there is at least one.
hw_error *hw_load(struct hw_loaded *loaded, const struct hw_sources *sources,
                  const struct hw_env *env);
// The same, but an output with inlined calls, which BAT cannot describe, stands for the file that
// it was made from, if that can be found.
hw_error *hw_load_exactly(struct hw_loaded *loaded, const struct hw_sources *sources,
                          const struct hw_env *env);
// Opens the binary alone.
hw_error *hw_load_target(struct hw_target *target, const struct hw_sources *sources,
                         const struct hw_env *env);
// The same, but an output of ours stands for the file that it was made from.
hw_error *hw_load_original(struct hw_target *target, const struct hw_sources *sources,
                           const struct hw_env *env);
// Fills `feedback` for `target` from profiles of the old binary.
hw_error *hw_load_remapped(struct hw_feedback *feedback, struct hw_target *target,
                           const struct hw_sources *sources, struct hw_remap_stats *stats);
void hw_loaded_free(struct hw_loaded *loaded);
