// perf.data, read natively. perf/recording.h has the two halves of this, for those who want to know
// more of a recording than what it says about one binary.
#pragma once

#include "base/input.h"
#include "binary/binary.h"
#include "trace/traces.h"

struct hw_perf_options {
    bool plain_samples;   // count each sample's address, even if it has a branch stack
    bool ignore_build_id; // match the binary by name alone
    bool keep_kernel_entries;
    bool skip_memory_events;
    bool keep_foreign_memory; // keep the run-time address of data outside the binary
    uint64_t pid;             // 0: every process
    uint64_t max_samples;     // 0: no limit
    const char *itrace;       // have `perf inject` decode a hardware trace with these options
};

// Adds what the recording at `path` says about `binary` to `traces`, unsettled. `input` is that
// path opened, with nothing consumed; or NULL if it is a directory.
hw_error *hw_perf_read(const char *path, struct hw_input *input, const struct hw_binary *binary,
                       const struct hw_perf_options *options, const struct hw_env *env,
                       struct hw_traces *traces);
