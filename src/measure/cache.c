#include "measure/cache.h"

#include "overlay/tree.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>

struct hw_cached_file {
    const char *path;
    const char *source;                  // of a copy
    const struct hw_overlay_file *entry; // for a copy of a replacement
    int watch;
    bool was_opened;
};

#define TEXT(cached, ...) HW_NEED(hw_arena_printf(&(cached)->arena, __VA_ARGS__))

HW_DEFINE_AUTO(fts_close)

hw_error *hw_cached_add(struct hw_cached *cached, const char *path)
{
    char *roots[] = {TEXT(cached, "%s", path), NULL};
    FTS *opened =
        access(path, R_OK) ? NULL : fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, 0);
    if (!opened)
        return hw_fail_errno("%s", path);
    HW_AUTO(fts_close) FTS *walk = opened;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F)
            HW_TRY(hw_vec_push(&cached->files, {TEXT(cached, "%s", entry->fts_path)}));
    return NULL;
}

static hw_error *copy(const struct hw_cached_file *file)
{
    HW_SCOPED(hw_fd_close) int from = open(file->source, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return hw_fail_errno("%s", file->source);
    unlink(file->path);
    HW_SCOPED(hw_fd_close) int to = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t sent = to;
    while (sent >= 0 && (sent = sendfile(to, from, NULL, 1 << 30)) > 0)
        continue;
    if (sent < 0)
        return hw_fail_errno("cannot copy %s to %s", file->source, file->path);
    return hw_take_permissions(to, file->source, ACCESSPERMS);
}

// Beside the overlay, so on its file system, if that can be.
static hw_error *make_scratch(struct hw_cached *cached, const char *dir)
{
    char *path = TEXT(cached, "%.*s/.hotweld-XXXXXX", (int)(strrchr(dir, '/') - dir), dir);
    if (!mkdtemp(path)) {
        path = TEXT(cached, "%s/hotweld-XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
        if (!mkdtemp(path))
            return hw_fail_errno("cannot make %s", path);
    }
    cached->scratch = path;
    cached->opened = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return NULL;
}

static hw_error *add_copy(struct hw_cached *cached, struct hw_cached_file file)
{
    for (const char *slash = file.path + strlen(cached->scratch); (slash = strchr(slash + 1, '/'));)
        mkdir(TEXT(cached, "%.*s", (int)(slash - file.path), file.path), S_IRWXU);
    HW_TRY(copy(&file));
    return hw_vec_push(&cached->files, file);
}

hw_error *hw_cached_copy(struct hw_cached *cached, const struct hw_overlay *overlay,
                         const char *dirs[2])
{
    HW_TRY(make_scratch(cached, overlay->dir));
    dirs[0] = TEXT(cached, "%s/old", cached->scratch);
    dirs[1] = TEXT(cached, "%s/new", cached->scratch);
    HW_EACH (file, &overlay->files) {
        const char *path = file->path, *replacement = TEXT(cached, "%s%s", overlay->dir, path);
        struct hw_cached_file old = {TEXT(cached, "%s%s", dirs[0], path), path};
        struct hw_cached_file new = {TEXT(cached, "%s%s", dirs[1], path), replacement, file};
        HW_TRY(add_copy(cached, old));
        HW_TRY(add_copy(cached, new));
    }
    return NULL;
}

static hw_error *drop(const struct hw_cached_file *file)
{
    HW_SCOPED(hw_fd_close) int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    struct statfs system;
    if (file->source && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC)
        return copy(file); // the cache is all that it has
    fdatasync(fd);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return NULL;
}

hw_error *hw_cached_drop(struct hw_cached *cached)
{
    HW_EACH (file, &cached->files)
        HW_TRY(drop(file));
    return NULL;
}

void hw_cached_watch(struct hw_cached *cached)
{
    HW_EACH (file, &cached->files)
        if (file->entry)
            file->watch = inotify_add_watch(cached->opened, file->path, IN_OPEN | IN_ONESHOT);
}

// One name of a file with several is enough.
static bool is_used(const struct hw_cached *cached, const struct hw_overlay_file *entry)
{
    HW_EACH (file, &cached->files)
        if (file->was_opened && file->entry->original.hash == entry->original.hash)
            return true;
    return false;
}

size_t hw_cached_list_unused(struct hw_cached *cached, struct hw_buf *list)
{
    HW_EACH (file, &cached->files) // a watch ends with its first event
        file->was_opened = file->entry && inotify_rm_watch(cached->opened, file->watch) != 0;
    size_t count = 0;
    HW_EACH (file, &cached->files)
        if (file->entry && !is_used(cached, file->entry))
            hw_buf_printf(list, "%s%s", count++ ? ", " : "", file->entry->path);
    return count;
}

void hw_cached_free(struct hw_cached *cached)
{
    if (cached->scratch) {
        hw_fd_close(&cached->opened);
        hw_error_free(hw_tree_remove(cached->scratch));
    }
    hw_vec_free(&cached->files);
    hw_arena_free(&cached->arena);
}
