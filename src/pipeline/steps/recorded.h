// One reading of some recordings, and the files on this machine that they have counts in.
#pragma once

#include "pipeline/steps/load.h"
#include "trace/perf/recording.h"

// An object of the recordings. It may have been recorded under several paths.
struct hw_recorded_file {
    const char *recorded_path;
    struct hw_build_id build_id; // as recorded
    const char *path;            // where it is now; NULL if it is gone
    uint64_t hits;               // see struct hw_share
};

// A zeroed one is empty.
struct hw_recorded {
    HW_VEC(struct hw_recorded_file) files; // those of the first recording first, each by its hits
    uint64_t samples, hits;                // in all, also outside the files

    HW_VEC(struct hw_read_recording) recordings;
    struct hw_strings identities; // of the files: a build-id, or else a path
    struct hw_arena arena;
};

// Adds the recording at `path`. Of `sources`, only the options and the root count.
hw_error *hw_recorded_read(struct hw_recorded *recorded, const char *path,
                           const struct hw_sources *sources, const struct hw_env *env);

// Adds what the recordings say about one of the files, which is open as `target`. Threads may do
// this side by side.
hw_error *hw_recorded_extract(const struct hw_recorded *recorded, uint32_t file,
                              const struct hw_target *target, struct hw_inputs *inputs);

// The error for a file that is gone.
hw_error *hw_fail_gone(const struct hw_recorded_file *file);

void hw_recorded_free(struct hw_recorded *recorded);
