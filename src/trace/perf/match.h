// Which of a recording's objects are a given binary.
#pragma once

#include "trace/perf/recording.h"

struct hw_match {
    HW_VEC(bool) objects; // for each, whether it is the binary
    bool by_build_id;     // the recording proves it for all of them
};

// Fails, with a list of what the recording does hold, if there is none.
hw_error *hw_match_binary(const struct hw_recording *recording, const struct hw_binary *binary,
                          const struct hw_env *env, struct hw_match *match);

static inline void hw_match_free(struct hw_match *match)
{
    hw_vec_free(&match->objects);
}
