// Making an overlay, or replacing one, all at once.
//
// New files have no names, so they vanish with the process, however it ends. Only the
// commit builds a tree of them, with signals held off, and swaps it for the old one. Until then the
// old overlay can be read, as a profile of its files needs.
#pragma once

#include "base/output.h"
#include "overlay/overlay.h"

struct hw_overlay_writer;

// Fails if `dir` exists, unless it is empty, or an overlay to which nobody has added anything.
hw_error *hw_overlay_writer_begin(const char *dir, struct hw_overlay_writer **result);

// Discards what has not been committed.
void hw_overlay_writer_close(struct hw_overlay_writer *writer);
HW_DEFINE_AUTO(hw_overlay_writer_close)

// The installed file that a new one stands in for.
struct hw_original {
    const char *path;   // where programs find it
    const char *source; // where it can be read, if not at `path`, as through a container's root
    const void *image;  // if given, the bytes that were read, which it must still hold
    size_t size;
};

// Several threads may call the next three at once. An error of theirs concerns one file, and leaves
// the others as they were.

// A blank file. Write it, and then add it or close it, but do not commit it.
hw_error *hw_overlay_writer_new_file(struct hw_overlay_writer *writer, struct hw_output **output);

// On success the writer has taken `*output`, and given it the original's mode and owner. Refuses a
// set-ID original, and a path that the writer has already.
hw_error *hw_overlay_writer_add(struct hw_overlay_writer *writer,
                                const struct hw_original *original, struct hw_output **output);

// The same for a file that replaces none. Those may read it who may read the file `model`.
hw_error *hw_overlay_writer_add_extra(struct hw_overlay_writer *writer, const char *path,
                                      const char *model, struct hw_output **output);

// `profiles` are names for the manifest. No other thread may be running, or it would take signals.
hw_error *hw_overlay_writer_commit(struct hw_overlay_writer *writer, const char *const *profiles,
                                   size_t count);

// An overlay that is to be tried first is made in a workspace instead: a private folder that goes
// when the writer is closed. So the caller must hold off signals.
hw_error *hw_overlay_writer_make_workspace(struct hw_overlay_writer *writer, const char **path);

// Gives `tree` the overlay's name, and the permissions of the directory that had that name.
hw_error *hw_overlay_writer_publish(const struct hw_overlay_writer *writer, const char *tree);
