// One reading of some recordings, and the files on this machine that they have counts in.
#pragma once

#include "pipeline/steps/earlier.h"
#include "trace/perf/recording.h"

// An object of the recordings. It may have been recorded under several paths.
struct hw_recorded_file {
    const char *recorded_path;
    struct hw_build_id build_id; // as recorded
    const char *path;            // where it is now; NULL if it is gone
    uint64_t hits;               // see struct hw_share
};

struct hw_read_recording {
    struct hw_recording *recording;
    hw_u32_vec files; // for each of its objects: the index of its file, or HW_NONE
};

// A zeroed one is empty.
struct hw_recorded {
    bool tells_paths_apart; // copies of one build count as files of their own
    struct hw_recording
        *previous; // if set, the first reading takes it over: see hw_recording_read()

    HW_VEC(struct hw_recorded_file) files; // those of the first recording first, each by its hits
    uint64_t samples, hits;                // in all, also outside the files

    HW_VEC(struct hw_read_recording) recordings;
    struct hw_strings identities; // of the files: a build-id, or else a path
    struct hw_arena arena;
};

// Adds the recording at `path`. `input` is from hw_perf_open().
hw_error *hw_recorded_read(struct hw_recorded *recorded, const char *path, struct hw_input *input,
                           const struct hw_load_options *options, const struct hw_env *env);

// Adds what the recordings say about one of the files. That is open as `target`, or else as
// `earlier`, which was made from the target. Threads may do this side by side.
hw_error *hw_recorded_extract(const struct hw_recorded *recorded, uint32_t file,
                              const struct hw_earlier_output *earlier,
                              const struct hw_target *target, struct hw_inputs *inputs);

// Adds the objects that are the target, unless they are among the sorted files that have been
// `taken`. Fails if there are neither of these.
hw_error *hw_recorded_extract_rest(const struct hw_recorded *recorded, const hw_u32_vec *taken,
                                   const struct hw_target *target, struct hw_inputs *inputs);

// The error for a file that is gone.
hw_error *hw_fail_gone(const struct hw_recorded_file *file);

void hw_recorded_free(struct hw_recorded *recorded);
