// What `hotweld inspect` prints: the format of a profile, and for a recording, how its samples are
// spread over events, processes and objects.
#pragma once

#include "bolt/formats.h"
#include "trace/perf/recording.h"

// An event, a process or an object.
struct hw_inspected {
    const char *name;
    uint64_t samples;
    uint32_t pid;                       // of a process; else HW_NONE
    const struct hw_build_id *build_id; // of an object; else NULL
};
typedef HW_VEC(struct hw_inspected) hw_inspected_vec;

struct hw_inspection {
    const char *name;       // of the file
    struct hw_input *input; // NULL for a directory
    enum hw_format format;

    // For HW_FORMAT_PERF. Processes and objects with more samples come first.
    struct hw_recording recording;
    hw_inspected_vec events, processes, objects;
};

// Fills a zeroed inspection, which borrows `path`.
hw_error *hw_inspect(const char *path, const struct hw_env *env, struct hw_inspection *inspection);
void hw_inspection_free(struct hw_inspection *inspection);

void hw_inspection_write_text(const struct hw_inspection *inspection, struct hw_buf *text);
void hw_inspection_write_json(const struct hw_inspection *inspection, struct hw_buf *text);
