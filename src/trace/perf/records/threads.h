// Reads records and counts their samples, on all cores.
#pragma once

#include "trace/perf/records/scan.h"

struct hw_scan_job {
    struct hw_scanner *scanner;
    struct hw_aggregate_options aggregate_options;
    const struct hw_env *env;
    uint64_t progress, progress_total; // in bytes; the total is 0 if it is not known
};

// Scans `section` and adds its samples to the recording's aggregate. `*size` is the bytes that it
// had.
//
// A mapping that comes long after the samples that it explains shows in the recording's
// `late_changes`. The counts of a stored input are then incomplete, and it must be replayed.
hw_error *hw_scan_on_threads(struct hw_scan_job *job, struct hw_data_section section,
                             uint64_t *size);
