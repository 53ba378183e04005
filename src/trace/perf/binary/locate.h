// Finds on this machine the files that a recording names.
#pragma once

#include "program/binary.h"

struct hw_located {
    struct hw_buf path; // empty if nothing was found
    struct hw_identity identity;
};

static inline void hw_located_free(struct hw_located *located)
{
    hw_buf_free(&located->path);
}

// Looks for the code of the object that was at `path`: there, under `symfs` if that is not NULL,
// under the root of process `pid` if that still runs, and in perf's build-id cache. If `build_id`
// has a size, the file must have it. A file with symbols is preferred.
hw_error *hw_locate_object(const char *path, uint32_t pid, const struct hw_build_id *build_id,
                           const char *symfs, struct hw_located *located);

// Looks for the code that belongs to a separate debug file, in the same places. `profiles` that are
// recordings, and can be read twice, tell the paths. Fails, with the way out, if there is none.
hw_error *hw_locate_code_of(const char *debug_file, const struct hw_build_id *build_id,
                            const char *const *profiles, size_t profile_count, const char *symfs,
                            struct hw_located *located);
