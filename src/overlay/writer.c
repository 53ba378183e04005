#include "overlay/writer.h"

#include "base/map.h"
#include "base/sort.h"
#include "overlay/mount.h"
#include "overlay/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/stat.h>

enum { USUAL_DIR_MODE = 0755 };

struct pending {
    struct hw_overlay_file file;
    const char *root; // what comes before the path where the installed tree can be read
    struct hw_output *output;
};

struct hw_overlay_writer {
    struct hw_overlay overlay; // gets its files in the commit
    const char *staging;       // beside the directory; exists only in the commit, or as a workspace
    bool has_workspace;
    HW_VEC(struct pending) pending;
    pthread_mutex_t lock;
};

#define TEXT(writer, ...) HW_NEED(hw_arena_printf(&(writer)->overlay.arena, __VA_ARGS__))

// Like realpath(), but the last part need not exist.
static hw_error *resolve_dir(struct hw_overlay_writer *writer, const char *dir)
{
    HW_AUTO(free) char *whole = realpath(dir, NULL);
    if (whole) {
        writer->overlay.dir = TEXT(writer, "%s", whole);
        return NULL;
    }
    char *head = TEXT(writer, "%s", dir), *tail = TEXT(writer, "%s", dir);
    HW_AUTO(free) char *parent = *dir && errno == ENOENT ? realpath(dirname(head), NULL) : NULL;
    if (!parent)
        return hw_fail_errno("cannot make %s", dir);
    writer->overlay.dir = TEXT(writer, "%s/%s", parent[1] ? parent : "", basename(tail));
    return NULL;
}

hw_error *hw_overlay_writer_begin(const char *dir, struct hw_overlay_writer **result)
{
    HW_AUTO(hw_overlay_writer_close)
    struct hw_overlay_writer *writer = HW_NEED(calloc(1, sizeof *writer));
    pthread_mutex_init(&writer->lock, NULL);
    writer->overlay.name = TEXT(writer, "%s", dir);
    HW_TRY(hw_output_check_path(dir));
    HW_TRY(resolve_dir(writer, dir));
    dir = writer->overlay.dir;
    HW_TRY(hw_tree_check_replaceable(dir));
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return hw_fail_errno("cannot make %s", dir);
    writer->staging =
        TEXT(writer, "%.*s/.hotweld-%" PRIx64, (int)(strrchr(dir, '/') - dir), dir, random);
    char *parent = TEXT(writer, "%s", dir);
    if (access(dirname(parent), W_OK | X_OK) != 0)
        return hw_fail_errno("cannot make %s in %s", writer->overlay.name, parent);
    *result = HW_TAKE(writer);
    return NULL;
}

void hw_overlay_writer_close(struct hw_overlay_writer *writer)
{
    if (!writer)
        return;
    HW_EACH (pending, &writer->pending)
        hw_output_close(pending->output);
    if (writer->has_workspace)
        hw_error_free(hw_tree_remove(writer->staging));
    hw_vec_free(&writer->pending);
    hw_overlay_close(&writer->overlay);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

hw_error *hw_overlay_writer_new_file(struct hw_overlay_writer *writer, struct hw_output **output)
{
    HW_TRY(hw_output_open(writer->staging, HW_OWNER_ONLY, output));
    (*output)->replaces_file = true; // so it is on the disk before a manifest vouches for it
    (*output)->name = writer->overlay.name;
    return NULL;
}

static bool is_within(const char *path, const char *dir)
{
    return hw_starts_with(path, dir) && strchr("/", path[strlen(dir)]);
}

static bool has_path(const struct hw_overlay_writer *writer, const char *path)
{
    HW_EACH (pending, &writer->pending)
        if (is_within(path, pending->file.path) || is_within(pending->file.path, path))
            return true;
    return false;
}

static hw_error *take_locked(struct hw_overlay_writer *writer, struct hw_overlay_file file,
                             const char *source, struct hw_output **output)
{
    if (has_path(writer, file.path))
        return hw_fail(HW_ERR_MISMATCH, "%s has a file for %s already", writer->overlay.name,
                       file.path);
    size_t root_size = hw_ends_with(source, file.path) ? strlen(source) - strlen(file.path) : 0;
    const char *root = TEXT(writer, "%.*s", (int)root_size, source);
    file.path = TEXT(writer, "%s", file.path);
    HW_TRY(hw_vec_push(&writer->pending, (struct pending){file, root, *output}));
    *output = NULL;
    return NULL;
}

static hw_error *take(struct hw_overlay_writer *writer, struct hw_overlay_file file,
                      const char *model, struct hw_output **output)
{
    HW_TRY(hw_overlay_check_path(file.path));
    HW_TRY(hw_take_permissions((*output)->fd, model, file.is_extra ? 0644 : ACCESSPERMS));
    pthread_mutex_lock(&writer->lock);
    hw_error *error = take_locked(writer, file, model, output);
    pthread_mutex_unlock(&writer->lock);
    return error;
}

hw_error *hw_overlay_writer_add(struct hw_overlay_writer *writer,
                                const struct hw_original *original, struct hw_output **output)
{
    const char *source = original->source ?: original->path;
    struct hw_overlay_file file = {original->path};
    HW_TRY(hw_fingerprint(source, NULL, &file.original));
    if (original->image && file.original.hash != hw_hash(original->image, original->size))
        return hw_fail(HW_ERR_MISMATCH, "%s has changed since it was read", source);
    if (hw_is_privileged(source))
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s runs with privileges, which a copy would keep after an update", source);

    // In a layer, a directory /lib would replace the link that a merged /usr has there.
    HW_AUTO(free) char *resolved = NULL;
    if (strcmp(source, original->path) == 0 && !(file.path = resolved = realpath(source, NULL)))
        return hw_fail_errno("%s", source);
    if (is_within(file.path, writer->overlay.dir))
        return hw_fail(HW_ERR_USAGE, "%s lies in %s, which is being replaced", file.path,
                       writer->overlay.name);
    return take(writer, file, resolved ?: source, output);
}

hw_error *hw_overlay_writer_add_extra(struct hw_overlay_writer *writer, const char *path,
                                      const char *model, struct hw_output **output)
{
    return take(writer, (struct hw_overlay_file){path, .is_extra = true}, model, output);
}

// Unpacking a layer sets the mode and owner of each directory in it, so they are those of `model`.
static hw_error *make_dir(const char *path, const char *model)
{
    if (mkdir(path, S_IRWXU) != 0)
        return errno == EEXIST ? NULL : hw_fail_errno("cannot make %s", path);
    HW_SCOPED(hw_fd_close) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (model && stat(model, &status) == 0 && S_ISDIR(status.st_mode))
        return hw_take_permissions(fd, model, ALLPERMS);
    return fchmod(fd, USUAL_DIR_MODE) == 0 ? NULL : hw_fail_errno("cannot make %s", path);
}

static hw_error *link_file(struct hw_overlay_writer *writer, const struct pending *pending)
{
    const char *path = pending->file.path;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        const char *dir = TEXT(writer, "%s%.*s", writer->staging, (int)(slash - path), path);
        HW_TRY(make_dir(dir, TEXT(writer, "%s%.*s", pending->root, (int)(slash - path), path)));
    }
    const char *target = TEXT(writer, "%s%s", writer->staging, path);
    free(HW_TAKE(pending->output->target));
    pending->output->target = HW_NEED(strdup(target));
    HW_TRY(hw_output_commit(pending->output));
    return hw_vec_push(&writer->overlay.files, pending->file);
}

HW_DEFINE_AUTO(closedir)

// Gives the new file the other names that the original has in its directory, as perl has two.
static hw_error *add_hard_links(struct hw_overlay_writer *writer, const struct pending *pending)
{
    const char *path = pending->file.path;
    const char *folder = TEXT(writer, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
    struct stat original;
    if (stat(TEXT(writer, "%s%s", pending->root, path), &original) != 0 || original.st_nlink == 1)
        return NULL;
    DIR *opened = opendir(TEXT(writer, "%s%s", pending->root, folder));
    if (!opened)
        return NULL;
    HW_AUTO(closedir) DIR *dir = opened;
    const char *made = TEXT(writer, "%s%s", writer->staging, path);
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (entry->d_ino != original.st_ino)
            continue;
        struct hw_overlay_file alias = pending->file;
        alias.path = TEXT(writer, "%s%s", folder, entry->d_name);
        if (link(made, TEXT(writer, "%s%s", writer->staging, alias.path)) == 0)
            HW_TRY(hw_vec_push(&writer->overlay.files, alias));
    }
    return NULL;
}

// Both kinds of entry begin with their path.
static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static hw_error *save_manifest(struct hw_overlay_writer *writer)
{
    struct hw_overlay *overlay = &writer->overlay;
    hw_sort_with(&overlay->files, compare_paths);
    HW_TRY(make_dir(TEXT(writer, "%s" HW_OVERLAY_OWN, writer->staging), NULL));
    return hw_overlay_save_manifest(overlay, writer->staging);
}

// The tree is private until it is whole, because parts of it may belong to other users.
static hw_error *build_tree(struct hw_overlay_writer *writer)
{
    if (mkdir(writer->staging, S_IRWXU) != 0)
        return hw_fail_errno("cannot make %s", writer->overlay.name);
    hw_sort_with(&writer->pending, compare_paths);
    HW_EACH (pending, &writer->pending)
        HW_TRY(link_file(writer, pending));
    HW_EACH (pending, &writer->pending)
        if (!pending->file.is_extra)
            HW_TRY(add_hard_links(writer, pending));
    return save_manifest(writer);
}

hw_error *hw_overlay_writer_publish(const struct hw_overlay_writer *writer, const char *tree)
{
    const char *dir = writer->overlay.dir;
    HW_TRY(hw_tree_check_replaceable(dir));
    HW_SCOPED(hw_fd_close) int top = open(tree, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (access(dir, F_OK) == 0)
        HW_TRY(hw_take_permissions(top, dir, ALLPERMS));
    else if (fchmod(top, USUAL_DIR_MODE) != 0)
        return hw_fail_errno("cannot make %s", writer->overlay.name);
    return hw_tree_swap(tree, dir);
}

hw_error *hw_overlay_writer_commit(struct hw_overlay_writer *writer, const char *const *profiles,
                                   size_t count)
{
    HW_TRY(hw_vec_append(&writer->overlay.profiles, profiles, count));
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    hw_error *error = build_tree(writer) ?: hw_overlay_writer_publish(writer, writer->staging);
    HW_AUTO(hw_error_free) hw_error *leftover = hw_tree_remove(writer->staging);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ?: HW_TAKE(leftover);
}

hw_error *hw_overlay_writer_make_workspace(struct hw_overlay_writer *writer, const char **path)
{
    *path = writer->staging;
    writer->has_workspace = mkdir(writer->staging, S_IRWXU) == 0;
    return writer->has_workspace ? NULL : hw_fail_errno("cannot make %s", writer->overlay.name);
}
