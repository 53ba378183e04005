// Reads records and counts their samples, on all cores.
#pragma once

#include "trace/perf/scan.h"

struct hw_pipeline {
    struct hw_scanner *scanner;
    struct hw_census_options census_options;
    const struct hw_env *env;
    uint64_t progress, progress_total; // in bytes; the total is 0 if it is not known
};

// Scans `stretch` and adds its samples to the recording's census. `*size` is the bytes that it had.
//
// A mapping that comes long after the samples that it explains shows in the recording's
// `late_changes`. The counts of a stored input are then incomplete, and it must be replayed.
hw_error *hw_pipeline_run(struct hw_pipeline *pipeline, struct hw_stretch stretch, uint64_t *size);
