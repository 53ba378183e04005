// The file under a writer. Each time records are added, the features move up behind them and the
// header follows, so between any two calls the file is a whole recording that perf reads.
#pragma once

#include "base/output.h"
#include "trace/perf/format.h"

#include <zstd.h>

// The contents of the features that a recording has, apart from its compression.
struct hw_written_features {
    struct hw_buf build_ids, arch;
};

struct hw_written_file {
    struct hw_output *output;
    struct perf_event_attr attr;
    ZSTD_CCtx *compressor; // NULL if records are stored as they are
    char *earlier;         // the name under which the file that this one replaces is kept
    uint64_t size;         // of the records in the file
    uint64_t expanded;     // what they stand for
    uint64_t first_sample; // the size of the records up to the end of that; 0 if there is none
};

// `file` starts out zeroed.
hw_error *hw_written_file_open(struct hw_written_file *file, const char *path,
                               const struct perf_event_attr *attr, bool compresses);
void hw_written_file_close(struct hw_written_file *file);

// Adds whole records. After a failure the file holds those that have fitted, and takes no more.
hw_error *hw_written_file_append(struct hw_written_file *file, const struct hw_buf *records,
                                 const struct hw_written_features *features);

// Gives the file its name, if it has samples.
hw_error *hw_written_file_publish(struct hw_written_file *file);

// Consumes `error`, the first of any that has happened, and returns it with what has been saved.
hw_error *hw_written_file_commit(struct hw_written_file *file, hw_error *error);
