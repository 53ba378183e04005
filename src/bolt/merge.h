// Adding up profiles of one build: fdata, YAML or pre-aggregated text, but one of these at a time.
// Any order or grouping of the inputs gives the same result, and memory follows that result.
#pragma once

#include "bolt/formats.h"
#include "program/binary.h"
#include "trace/traces.h"

// What the counts of a normalised input add up to, before its weight applies.
#define HW_NORMALIZED_TOTAL 1000000000

struct hw_merge_options {
    bool normalize;
    bool ignore_build_id;        // YAML: the hashes of the functions decide; fdata: nothing does
    struct hw_build_id build_id; // pre-aggregated text: which of several objects is the binary
    bool skip_bad;         // hw_merge_files() warns of a damaged or unreadable file, and goes on
    bool keeps_lone_input; // a single input keeps its own order and numbering
};

// A zeroed merge is empty. Set the options before the first input.
struct hw_merge {
    struct hw_merge_options options;
    enum hw_format format; // of the inputs; after hw_merge_finish(), HW_FORMAT_EMPTY if all were
    size_t input_count, skipped_count;

    // The result, after hw_merge_finish(). The caller may move it out and leave zeros.
    struct hw_profile profile; // for fdata and YAML
    struct hw_traces traces;   // for pre-aggregated text
    struct hw_build_id build_id;

    struct hw_merge_state *state;
};

// These multiply the counts of an input by `weight` and add them. An input that does not belong
// with an earlier one gets HW_ERR_MISMATCH and a message that names both. After an error, the merge
// can only be freed.

// Reads `input`, whose format it tells from the content.
hw_error *hw_merge_add_input(struct hw_merge *merge, struct hw_input *input, double weight);

struct hw_merge_file {
    const char *path;
    double weight;
};

// Reads several files at a time.
hw_error *hw_merge_files(struct hw_merge *merge, const struct hw_merge_file *files, size_t count,
                         const struct hw_env *env);

// Ends the adding, and puts the result in its fixed order. Warns of what the readers have passed
// over, and of sums that have stopped at HW_COUNT_MAX.
hw_error *hw_merge_finish(struct hw_merge *merge, const struct hw_env *env);

// Appends the result in the format of the inputs.
hw_error *hw_merge_write(const struct hw_merge *merge, enum hw_probe_encoding encoding,
                         const struct hw_env *env, struct hw_buf *text);

void hw_merge_free(struct hw_merge *merge);
