#include "overlay/tree.h"

#include "base/attributes.h"
#include "overlay/overlay.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

// `path` is that of the entry `name` of the directory `parent`, from the top of the tree.
typedef hw_error *visitor(const void *context, int parent, const char *name, const char *path,
                          bool is_dir);

struct walk {
    const char *top;
    visitor *visit;
    const void *context;
};

HW_DEFINE_AUTO(closedir)

// Visits a directory after its contents. Going by descriptors, it cannot be led out of the tree.
static hw_error *walk_below(const struct walk *walk, int parent, const char *name, const char *path)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return walk->visit(walk->context, parent, name, path, false);
    DIR *opened = fd < 0 ? NULL : fdopendir(fd);
    if (!opened)
        return hw_fail_errno("%s%s", walk->top, path);
    HW_AUTO(closedir) DIR *dir = opened;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        HW_SCOPED(hw_buf_free) struct hw_buf below = {0};
        hw_buf_printf(&below, "%s/%s", path, entry->d_name);
        HW_TRY(hw_buf_check(&below));
        HW_TRY(walk_below(walk, fd, entry->d_name, hw_buf_text(&below)));
    }
    return walk->visit(walk->context, parent, name, path, true);
}

static hw_error *check_entry(const void *context, HW_UNUSED int parent, HW_UNUSED const char *name,
                             const char *path, bool is_dir)
{
    const struct hw_overlay *overlay = context;
    bool is_ours = is_dir && (!*path || strcmp(path, HW_OVERLAY_OWN) == 0);
    HW_EACH (file, &overlay->files)
        is_ours |=
            hw_starts_with(file->path, path) && file->path[strlen(path)] == (is_dir ? '/' : '\0');
    if (is_ours || (overlay->dir && hw_starts_with(path, HW_OVERLAY_OWN "/")))
        return NULL;
    return hw_fail(HW_ERR_USAGE,
                   "%s holds %s, which hotweld did not make, so it is not replaced; choose "
                   "another directory",
                   overlay->name, path + 1);
}

hw_error *hw_tree_check_replaceable(const char *dir)
{
    struct statx status;
    if (statx(AT_FDCWD, dir, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) != 0)
        return errno == ENOENT ? NULL : hw_fail_errno("%s", dir);
    if (!S_ISDIR(status.stx_mode))
        return hw_fail(HW_ERR_USAGE, "%s exists and is not a directory", dir);
    HW_AUTO(free) char *current = getcwd(NULL, 0);
    bool holds_current =
        current && hw_starts_with(current, dir) && strchr("/", current[strlen(dir)]);
    if (holds_current || status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return hw_fail(HW_ERR_USAGE, "%s %s, so it cannot be replaced; name a directory inside it",
                       dir, holds_current ? "holds the working directory" : "is a mount point");

    HW_SCOPED(hw_overlay_close) struct hw_overlay overlay = {.name = dir};
    HW_SCOPED(hw_buf_free) struct hw_buf manifest = {0};
    hw_buf_printf(&manifest, "%s" HW_OVERLAY_MANIFEST, dir);
    if (access(hw_buf_text(&manifest), F_OK) == 0)
        HW_TRY(hw_error_within(hw_overlay_open(&overlay, dir), "%s is not replaced", dir));
    return walk_below(&(struct walk){dir, check_entry, &overlay}, AT_FDCWD, dir, "");
}

static hw_error *remove_entry(const void *top, int parent, const char *name, const char *path,
                              bool is_dir)
{
    if (unlinkat(parent, name, is_dir ? AT_REMOVEDIR : 0) != 0)
        return hw_fail_errno("cannot remove %s%s", (const char *)top, path);
    return NULL;
}

hw_error *hw_tree_remove(const char *dir)
{
    if (access(dir, F_OK) != 0)
        return NULL;
    return walk_below(&(struct walk){dir, remove_entry, dir}, AT_FDCWD, dir, "");
}

// Network file systems cannot exchange two names.
static bool swap_in_steps(const char *staging, const char *dir)
{
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    hw_buf_printf(&name, "%s.old", staging);
    const char *aside = hw_buf_text(&name);
    if (rename(dir, aside) != 0)
        return false;
    bool is_done = rename(staging, dir) == 0;
    return rename(aside, is_done ? staging : dir) == 0 && is_done;
}

hw_error *hw_tree_swap(const char *staging, const char *dir)
{
    if (rename(staging, dir) == 0 ||
        renameat2(AT_FDCWD, staging, AT_FDCWD, dir, RENAME_EXCHANGE) == 0 ||
        (errno == EINVAL && swap_in_steps(staging, dir)))
        return NULL;
    return hw_fail_errno("cannot replace %s", dir);
}

hw_error *hw_take_permissions(int fd, const char *model, unsigned allowed)
{
    HW_TRY(hw_take_attributes(fd, "a copy", model, &(struct hw_env){0}));
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        fchmod(fd, (status.st_mode & allowed) | (S_ISDIR(status.st_mode) ? S_IRWXU : 0)) != 0)
        return hw_fail_errno("cannot copy the mode of %s", model);
    return NULL;
}
