// Where a file's pages lie in the page cache changes the speed of its code by several percent, and
// they stay there for good. So two equal files seem to differ, in every run. A race drops them from
// the cache before each batch, which turns that luck into noise that the statistics can see.
#pragma once

#include "overlay/overlay.h"

// A zeroed set is empty.
struct hw_cached {
    HW_VEC(struct hw_cached_file) files;
    const char *scratch; // the folder of the copies, or NULL
    int opened;          // tells which copies have been opened
    struct hw_arena arena;
};

// Adds a file, or all below a directory.
hw_error *hw_cached_add(struct hw_cached *cached, const char *path);

// Pages that some process has mapped cannot be dropped, and an installed library is always mapped.
// So both sides of an overlay run from private copies, which are mounted alike. `dirs` receives the
// folder of the originals, and that of their replacements.
hw_error *hw_cached_copy(struct hw_cached *cached, const struct hw_overlay *overlay,
                         const char *dirs[2]);

hw_error *hw_cached_drop(struct hw_cached *cached);

// Lists and counts the installed paths of the replacements that nothing has opened in between.
void hw_cached_watch(struct hw_cached *cached);
size_t hw_cached_list_unused(struct hw_cached *cached, struct hw_buf *list);

// Removes the copies.
void hw_cached_free(struct hw_cached *cached);
