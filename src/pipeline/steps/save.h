// Feedback as a file.
#pragma once

#include "pipeline/steps/feedback.h"

struct hw_write_options {
    enum hw_format format;
    struct hw_yaml_options yaml;
    enum hw_probe_encoding probe_encoding;
    uint64_t gcov_version; // see struct hw_export_options
};

// Appends the profile in a format, first deriving the layer that the format holds.
hw_error *hw_feedback_write(struct hw_feedback *feedback, const struct hw_write_options *options,
                            struct hw_buf *text);

struct hw_profile_outputs {
    const char *path;      // in the format of the options; may be NULL
    const char *yaml_path; // may be NULL
    struct hw_write_options options;
};

// Replaces both files or neither.
hw_error *hw_feedback_save(struct hw_feedback *feedback, const struct hw_profile_outputs *outputs);
