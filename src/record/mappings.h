// Tells the writer what processes have mapped. A mapping gets the build-id of the code that runs,
// which may not be that of the file at its path: the process can be in a container, and the file
// can have been replaced or deleted.
#pragma once

#include "base/map.h"
#include "trace/perf/writer.h"

// Build-ids by version of a file, since a build maps the same few over and over. Starts zeroed.
struct hw_known_files {
    struct hw_map by_version;
    HW_VEC(struct hw_build_id) ids;
};

void hw_known_files_free(struct hw_known_files *files);

// Passes on the kernel's PERF_RECORD_MMAP2.
hw_error *hw_describe_mapping(struct hw_writer *writer, struct hw_known_files *files,
                              const struct perf_event_header *record);

// Makes up the records that the kernel would have made for a process that ran already at `time`.
hw_error *hw_describe_process(struct hw_writer *writer, struct hw_known_files *files, pid_t pid,
                              const hw_u32_vec *tids, uint64_t time);
