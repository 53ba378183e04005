// Adds up files of one build.
#pragma once

#include "bolt/merge.h"

struct hw_merge_request {
    const struct hw_merge_file *files;
    size_t file_count;
    const char *output;
    enum hw_probe_encoding probe_encoding;
    bool writes_no_yaml; // a sum of YAML files is made, but not written
};

// `merge` starts out zeroed but for its options, and ends up with the sum.
hw_error *hw_merge_and_save(const struct hw_merge_request *request, const struct hw_env *env,
                            struct hw_merge *merge);
