// Writes one line program. A zeroed writer with a version is empty.
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "dwarf/line_program.h"

struct hw_line_writer {
    uint16_t version;
    struct hw_strings folders; // from number 1
    struct hw_buf files, code;
    uint32_t file_count;
    struct hw_line_row last;
    bool is_in_sequence;
};

// Files are numbered in the order of their arrival: from 0 in DWARF 5, and from 1 before. `folder`
// is NULL for the one that the unit was compiled in.
hw_error *hw_line_writer_add_file(struct hw_line_writer *writer, const char *folder,
                                  const char *name, uint32_t *number);
// The addresses of a sequence do not fall.
void hw_line_writer_put(struct hw_line_writer *writer, const struct hw_line_row *row);
void hw_line_writer_end(struct hw_line_writer *writer, uint64_t address);

void hw_line_writer_finish(const struct hw_line_writer *writer, const char *compiled_in,
                           struct hw_buf *out);
// The same, with the version and the files of `model`, which has not run.
void hw_line_writer_finish_like(const struct hw_line_writer *writer,
                                const struct hw_line_program *model, struct hw_buf *out);

void hw_line_writer_free(struct hw_line_writer *writer);
