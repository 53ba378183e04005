// Profiles of any format, read and added up, but not yet tied to functions.
#pragma once

#include "bolt/merge.h"
#include "pipeline/steps/target.h"
#include "trace/perf/binary/match.h"

// Only inputs of one kind can be added up without the binary.
enum hw_input_kind {
    HW_INPUT_NONE,
    HW_INPUT_TRACES, // recordings and pre-aggregated text
    HW_INPUT_FDATA,
    HW_INPUT_YAML,
};

// Zeroed inputs are empty.
struct hw_inputs {
    char *name; // of the first that had anything in it, for messages
    enum hw_input_kind kind;
    struct hw_traces traces;
    struct hw_recording *last_recording; // see hw_recording_read()
    struct hw_merge merge;               // of fdata or YAML
};

// Each of these adds one input, or refuses it if its addresses do not fit the target.
hw_error *hw_inputs_read(struct hw_inputs *inputs, const struct hw_target *target,
                         const char *path);
hw_error *hw_inputs_read_from(struct hw_inputs *inputs, const struct hw_target *target,
                              struct hw_input *input);
// This one takes over traces that were gathered elsewhere.
hw_error *hw_inputs_add_traces(struct hw_inputs *inputs, const struct hw_target *target,
                               const char *name, struct hw_traces *traces);

// This one takes the matching objects of a recording. Where several files were at one path, it
// leaves out those that do not fit.
hw_error *hw_inputs_add_recording(struct hw_inputs *inputs, const struct hw_target *target,
                                  const struct hw_recording *recording, struct hw_match *match);

// hw_inputs_read(), side by side with hw_target_analyse().
hw_error *hw_inputs_read_while_analysing(struct hw_inputs *inputs, struct hw_target *target,
                                         const char *path);

void hw_inputs_free(struct hw_inputs *inputs);
