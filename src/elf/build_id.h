// The GNU build-id, which tells one build of a file from all others.
#pragma once

#include "base/map.h"

enum { HW_MAX_BUILD_ID = 64 };

struct hw_build_id {
    uint8_t bytes[HW_MAX_BUILD_ID];
    uint8_t size; // 0 if there is none
};

// Lower-case hex, as a C string.
struct hw_build_id_text {
    char text[2 * HW_MAX_BUILD_ID + 1];
};
struct hw_build_id_text hw_build_id_text(const struct hw_build_id *id);

// Whether `word` is a build-id in hex.
bool hw_build_id_parse(struct hw_string word, struct hw_build_id *id);

enum { HW_RECORDED_ID_SIZE = 20 }; // of a build-id in perf.data

// Whether `recorded` names the build `own`. perf pads an id with zeros to 20 bytes, or cuts it
// there.
bool hw_build_id_matches(const struct hw_build_id *own, const struct hw_build_id *recorded);
