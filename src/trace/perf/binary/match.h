// Which of a recording's objects are a given binary, and what it therefore says about that.
#pragma once

#include "trace/perf/recording.h"

struct hw_match {
    HW_VEC(uint8_t) objects; // for each, a bit for each of its files that is the binary
    bool by_build_id;        // the recording proves it for all of them
};

// Fails, with a list of what the recording does hold, if there is none.
hw_error *hw_match_binary(const struct hw_recording *recording, const struct hw_binary *binary,
                          const struct hw_env *env, struct hw_match *match);

// `is_proven` says that the recording has the binary's build-id for the object.
void hw_match_add(struct hw_match *match, const struct hw_recording *recording, uint32_t object,
                  bool is_proven, const struct hw_env *env);

// Puts the counts of the matching objects into `traces`, which is empty, unsorted.
hw_error *hw_recording_extract(const struct hw_recording *recording, const struct hw_binary *binary,
                               const struct hw_match *match, struct hw_traces *traces);

static inline void hw_match_free(struct hw_match *match)
{
    hw_vec_free(&match->objects);
}
