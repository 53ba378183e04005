// Features: what perf tells of a recording beside its records, at the end of a file or, in a pipe,
// in records of their own.
#pragma once

#include "trace/perf/recording.h"

// Takes in a feature's content. Most are of no use, and are ignored.
hw_error *hw_feature_read(struct hw_recording *recording, uint64_t feature,
                          struct hw_cursor content);

// Takes `size` bytes, and gives the text before the first NUL among them.
struct hw_string hw_padded_text(struct hw_cursor *cursor, size_t size);

// Takes bytes into a struct of format.h. False if there are too few.
static inline bool hw_cursor_copy(struct hw_cursor *cursor, void *to, size_t size)
{
    const uint8_t *bytes = hw_cursor_bytes(cursor, size);
    return bytes && memcpy(to, bytes, size);
}

struct hw_build_id hw_recorded_build_id(const uint8_t *bytes, size_t size);
