// Features: what perf tells of a recording beside its records, at the end of a file or, in a pipe,
// in records of their own.
#pragma once

#include "trace/perf/recording.h"

enum hw_feature {
    HW_FEATURE_BUILD_IDS = 2,
    HW_FEATURE_HOST,
    HW_FEATURE_KERNEL,
    HW_FEATURE_PERF_VERSION,
    HW_FEATURE_ARCH,
    HW_FEATURE_CPU = 8,
    HW_FEATURE_CPU_ID,
    HW_FEATURE_COMMAND = 11,
    HW_FEATURE_EVENT_NAMES,
    HW_FEATURE_LAST_READ = HW_FEATURE_EVENT_NAMES,
    HW_FEATURE_DIRECTORY = 24,
};

// Takes in a feature's content. A feature that is not listed above is ignored.
hw_error *hw_feature_read(struct hw_recording *recording, uint64_t feature,
                          struct hw_cursor content);

// Takes `size` bytes, and gives the text before the first NUL among them.
struct hw_string hw_padded_text(struct hw_cursor *cursor, size_t size);

struct hw_build_id hw_recorded_build_id(const uint8_t *bytes, size_t size);
