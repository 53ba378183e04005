// The frame of a perf.data file: its header, its table of events, and its table of features.
#pragma once

#include "trace/perf/recording.h"

// A section of an input that holds records.
struct hw_data_section {
    struct hw_input *input;
    uint64_t offset;
    uint64_t size; // UINT64_MAX: to the end of a stream
};

struct hw_perf_file {
    struct hw_data_section records;
    bool is_pipe_mode;
    bool is_unfinished; // its recorder did not get to write the length of the records
    bool has_parts;     // more records are in the files data.0, data.1, ... beside it
    bool knows_objects; // the build-ids that it has were read before the records

    uint64_t features[4];
    uint64_t start;       // in the input, as all offsets here are
    uint64_t consumed;    // of a stream
    uint64_t records_end; // as the header gives it
    uint64_t end;         // of all that the file is known to have had
};

// Reads all that can be read before the records. A stream is left at the first of them.
hw_error *hw_perf_file_begin(struct hw_perf_file *file, struct hw_input *input,
                             struct hw_recording *recording);

// Adds the features of a file that `knows_objects` to another recording too.
hw_error *hw_perf_file_features(struct hw_perf_file *file, struct hw_recording *recording);

// Whether another recording starts at the file's end. If so, the input is left there.
hw_error *hw_perf_file_find_successor(struct hw_perf_file *file, bool *is_found);

// The last bytes of a section, which did not make a whole record.
struct hw_leftover {
    uint64_t size;
    bool is_cut; // also if it ends inside a payload, or inside a compressed record
};
void hw_warn_of_leftover(const struct hw_env *env, const char *name, struct hw_leftover leftover);

// Reads the rest, after `size` bytes of records, and warns of what is missing.
hw_error *hw_perf_file_end(struct hw_perf_file *file, uint64_t size, struct hw_leftover leftover,
                           struct hw_recording *recording, const struct hw_env *env);
