// An overlay is a directory of files that stand in for installed ones. It mirrors their absolute
// paths, so DIR/usr/bin/gcc replaces /usr/bin/gcc, and its manifest says what each was made from.
// writer.h makes one, and mount.h puts one in place for a process.
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/vec.h"

// The one folder that mirrors nothing. Whatever is in it goes when the overlay is replaced.
#define HW_OVERLAY_OWN "/.hotweld"
#define HW_OVERLAY_MANIFEST HW_OVERLAY_OWN "/manifest"

// Tells one version of a file from another.
struct hw_fingerprint {
    uint64_t size, hash; // XXH3 of all its bytes
    uint64_t stamp;      // of its inode and times: while this holds, the file need not be read
};

struct hw_overlay_file {
    const char *path; // absolute, and free of symbolic links
    bool is_extra;    // it replaces nothing, as a file of debug information does
    struct hw_fingerprint original;
};

// A zeroed overlay is empty.
struct hw_overlay {
    const char *name; // as the user gave it, for messages
    const char *dir;  // absolute, and free of symbolic links
    HW_VEC(struct hw_overlay_file) files;
    HW_VEC(const char *) profiles; // their names, for people to read
    struct hw_arena arena;
};

hw_error *hw_overlay_open(struct hw_overlay *overlay, const char *dir);
void hw_overlay_close(struct hw_overlay *overlay);

// Into the tree `dir`, which has its own folder already.
hw_error *hw_overlay_save_manifest(const struct hw_overlay *overlay, const char *dir);

// Fails unless `path` is absolute, and stays in the mirror when it is put after a directory's name.
hw_error *hw_overlay_check_path(const char *path);

// Reads the file, unless it has the stamp of `known`, which may be NULL.
hw_error *hw_fingerprint(const char *path, const struct hw_fingerprint *known,
                         struct hw_fingerprint *print);
