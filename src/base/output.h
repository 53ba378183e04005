// Output files that are replaced atomically: the bytes go to a temporary file beside the target,
// which takes the target's name only when it is whole. Devices and pipes are written in place, and
// the path "-" is standard output. A link or a pipe that another user planted is refused.
#pragma once

#include "base/buf.h"

#include <sys/types.h>

struct hw_output {
    const char *name; // for messages; borrowed
    int fd;
    int replaced;    // after a commit: the old file, whose space is yet to be freed; or -1
    char *target;    // the path with its symbolic links resolved
    char *temporary; // NULL if the target is written in place
    bool replaces_file;
    bool is_nameless; // the file gets its temporary name only as it is committed
};

enum { HW_OWNER_ONLY = 0600 };

// `mode` is that of a new file, before the umask. One that replaces a file gets no more than that,
// nor more than the old one had.
hw_error *hw_output_open(const char *path, mode_t mode, struct hw_output **output);
hw_error *hw_output_write(struct hw_output *output, const void *data, size_t size);
// A file is synced before it replaces another. This starts on what has
// been written so far, while another thread may go on writing.
void hw_output_write_behind(const struct hw_output *output);
hw_error *hw_output_commit(struct hw_output *output);
// Commits what there is, and keeps the file open: what is written later outlives a crash too.
hw_error *hw_output_publish(struct hw_output *output);

// Discards what has not been committed. Freeing a large file that was replaced waits for the disk.
void hw_output_close(struct hw_output *output);
HW_DEFINE_AUTO(hw_output_close)

// For a text that is yet to be written, as zstd if the name ends in ".zst". What its writer adds
// with hw_put_parts() goes straight to the file, so that the text is never all in memory. Finishing
// several outputs before committing any keeps a full disk from replacing only some.
hw_error *hw_output_open_text(const char *path, struct hw_buf *text, struct hw_output **output);
hw_error *hw_output_finish_text(struct hw_output *output, const struct hw_buf *text);

// Opens, finishes and commits.
hw_error *hw_output_save(const char *path, const struct hw_buf *text);

// For a folder of outputs: fails if `path` leads through a link that another user planted.
hw_error *hw_output_check_path(const char *path);

// Fails if writing `output` would replace `input`, under whatever name.
hw_error *hw_output_check_distinct(const char *output, const char *input);
