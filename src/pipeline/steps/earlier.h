// Round two: profiles of files that an earlier run has optimized count for the binary that those
// were made from.
#pragma once

#include "pipeline/steps/inputs.h"
#include "program/provenance.h"

// A zeroed one is no such file.
struct hw_earlier_output {
    struct hw_binary *binary; // only its headers
    struct hw_provenance provenance;
};

// Leaves `earlier` as it is unless `path` is an output of ours.
hw_error *hw_earlier_open(struct hw_earlier_output *earlier, const char *path);
void hw_earlier_close(struct hw_earlier_output *earlier);

// Appends the path of the file that it was made from. That is looked for at `installed`, which may
// be NULL, where the output says, beside the output, and in perf's build-id cache.
hw_error *hw_earlier_find_input(const struct hw_earlier_output *earlier, const char *installed,
                                const char *symfs, struct hw_buf *path);

// hw_inputs_read(), but what ran in outputs that were made from the target counts too. The target
// has been analysed. `input` is from hw_perf_open().
hw_error *hw_inputs_read_any_round(struct hw_inputs *inputs, const struct hw_target *target,
                                   const char *path, struct hw_input *input);
hw_error *hw_inputs_open_any_round(struct hw_inputs *inputs, const struct hw_target *target,
                                   const char *path);

// Counting one object alone is faster, so most jobs look at the others only if the target did not
// run. This consumes `error`, the outcome of hw_inputs_read(), and if it says so, reads the file
// anew.
hw_error *hw_inputs_retry(struct hw_inputs *inputs, const struct hw_target *target,
                          const char *path, hw_error *error);
