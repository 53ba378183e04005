#include "base/output.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <zstd.h>

enum {
    MAX_LINKS = 40,       // as in the kernel
    WRITE_SIZE = 4 << 20, // the disk starts on one such piece while the next is written
};

// With the last slash; 0 if there is none.
static int folder_size(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

// The path of `name` if that is taken from the folder of `path`, or NULL.
static char *beside(const char *path, const char *name)
{
    char *joined;
    int size = name[0] == '/' ? 0 : folder_size(path);
    return asprintf(&joined, "%.*s%s", size, path, name) < 0 ? NULL : joined;
}

// The rule of fs.protected_symlinks and fs.protected_fifos: in a folder like /tmp, a link or a pipe
// is trusted only if it is our own or the folder's owner's.
static hw_error *refuse_planted(const char *path, const struct stat *entry)
{
    const mode_t shared = S_ISVTX | S_IWOTH;
    if (entry->st_uid == geteuid() || !(S_ISLNK(entry->st_mode) || S_ISFIFO(entry->st_mode)))
        return NULL;
    HW_AUTO(free) char *name = HW_NEED(beside(path, "."));
    struct stat folder;
    if (stat(name, &folder) != 0)
        return hw_fail_errno("%s", name);
    if ((folder.st_mode & shared) != shared || folder.st_uid == entry->st_uid)
        return NULL;
    return hw_fail(HW_ERR_SYSTEM,
                   "%s is a %s that another user (%u) put in a folder that all may write to", path,
                   S_ISLNK(entry->st_mode) ? "symbolic link" : "pipe", entry->st_uid);
}

// Links in /proc can lead to what has no name, such as a pipe. Only the kernel can follow those.
static bool leads_to_nameless(const char *link, const char *next)
{
    struct statfs system;
    struct stat status;
    HW_AUTO(free) char *folder = beside(link, ".");
    return folder && statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC &&
           lstat(next, &status) != 0;
}

// Where a path leads.
struct destination {
    char *path;
    struct stat status; // all 0 if nothing is there
    unsigned links;     // that were followed
};

// Checks each name of `path` after the first `checked` bytes, and all that links lead through.
// Unlike realpath(), this also follows a link to a file that does not exist yet.
static hw_error *follow(const char *path, size_t checked, struct destination *found)
{
    for (size_t end = checked; path[end];) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        HW_AUTO(free) char *entry = HW_NEED(strndup(path, end));
        if (lstat(entry, &found->status) != 0) {
            found->status = (struct stat){0};
            break;
        }
        HW_TRY(refuse_planted(entry, &found->status));
        if (!S_ISLNK(found->status.st_mode))
            continue;
        char link[PATH_MAX] = {0};
        errno = ELOOP;
        if (++found->links > MAX_LINKS || readlink(entry, link, sizeof link - 1) < 0)
            return hw_fail_errno("%s", entry);
        HW_AUTO(free) char *next = HW_NEED(beside(entry, link));
        if (leads_to_nameless(entry, next))
            continue;
        HW_TRY(follow(next, strlen(next) - strlen(link), found));
        if (!path[end])
            return NULL;
    }
    free(found->path);
    found->path = strdup(path);
    return found->path ? NULL : hw_out_of_memory();
}

hw_error *hw_output_check_path(const char *path)
{
    struct destination found = {0};
    hw_error *error = follow(path, 0, &found);
    free(found.path);
    return hw_error_within(error, "cannot write %s", path);
}

static hw_error *create_temporary(struct hw_output *output, mode_t mode)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return hw_fail_errno("cannot write %s", output->name);
    char name[32];
    snprintf(name, sizeof name, ".hotweld-%" PRIx64, random);
    output->temporary = HW_NEED(beside(output->target, name));

    // A file without a name vanishes with the process, however that ends. It can be given one only
    // through /proc, and network file systems have no such files.
    HW_AUTO(free) char *folder = HW_NEED(beside(output->target, "."));
    if (access("/proc/self/fd", F_OK) == 0)
        output->fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    output->is_nameless = output->fd >= 0;
    if (!output->is_nameless)
        output->fd = open(output->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return NULL;
}

// The descriptor that `path` stands for, or -1. Whatever is behind one, such as a log that is being
// appended to, must not be replaced.
static int descriptor_named(const char *path)
{
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    if (!hw_starts_with(path, "/dev/fd/") && !hw_starts_with(path, "/proc/self/fd/"))
        return -1;
    const char *digits = strstr(path, "/fd/") + strlen("/fd/");
    uint64_t fd;
    bool is_number = hw_parse_decimal((struct hw_string){digits, strlen(digits)}, &fd);
    return is_number && fd <= INT_MAX ? (int)fd : -1;
}

static hw_error *open_path(struct hw_output *output, const char *path, mode_t mode)
{
    struct destination found = {0};
    hw_error *error = follow(path, 0, &found);
    output->target = found.path;
    HW_TRY(hw_error_within(error, "cannot write %s", path));
    mode_t old = found.status.st_mode;
    output->replaces_file = S_ISREG(old);
    if (old == 0 || S_ISREG(old))
        return create_temporary(output, old ? mode & (old | 0111) : mode); // private stays so
    output->fd = open(output->target, O_WRONLY | O_CLOEXEC | (S_ISLNK(old) ? 0 : O_NOFOLLOW));
    return NULL;
}

hw_error *hw_output_open(const char *path, mode_t mode, struct hw_output **output)
{
    HW_AUTO(hw_output_close) struct hw_output *opened = HW_NEED(calloc(1, sizeof *opened));
    int given = descriptor_named(path);
    *opened = (struct hw_output){given == STDOUT_FILENO ? "standard output" : path, -1, -1};
    if (given >= 0)
        opened->fd = fcntl(given, F_DUPFD_CLOEXEC, 0);
    else
        HW_TRY(open_path(opened, path, mode));
    if (opened->fd < 0)
        return hw_fail_errno("cannot write %s", opened->name);
    *output = HW_TAKE(opened);
    return NULL;
}

hw_error *hw_output_write(struct hw_output *output, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (done)
            hw_output_write_behind(output);
        ssize_t written = TEMP_FAILURE_RETRY(
            write(output->fd, (const char *)data + done, HW_MIN(size - done, WRITE_SIZE)));
        if (written < 0)
            return hw_fail_errno("cannot write %s", output->name);
        done += (size_t)written;
    }
    return NULL;
}

void hw_output_write_behind(const struct hw_output *output)
{
    if (output->replaces_file)
        sync_file_range(output->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static bool replace_target(struct hw_output *output)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", output->fd);
    if (output->is_nameless &&
        linkat(AT_FDCWD, self, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) != 0)
        return false;
    int fd = output->fd;
    output->fd = -1;
    return close(fd) == 0 && (!output->temporary || rename(output->temporary, output->target) == 0);
}

hw_error *hw_output_commit(struct hw_output *output)
{
    // Otherwise a power failure could leave neither the old contents nor the new.
    if (output->replaces_file && fsync(output->fd) != 0 && errno != EINVAL)
        return hw_fail_errno("cannot write %s", output->name);
    if (output->replaces_file)
        output->replaced = open(output->target, O_PATH | O_CLOEXEC);
    sigset_t all, before; // no signal may end the process while the temporary name exists
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    hw_error *error =
        replace_target(output) ? NULL : hw_fail_errno("cannot write %s", output->name);
    if (error && output->temporary)
        unlink(output->temporary);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(HW_TAKE(output->temporary));
    return error;
}

hw_error *hw_output_publish(struct hw_output *output)
{
    int kept = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
    if (kept < 0)
        return hw_fail_errno("cannot write %s", output->name);
    hw_error *error = hw_output_commit(output);
    hw_fd_close(&output->replaced);
    hw_fd_close(&output->fd);
    output->fd = kept;
    return error;
}

void hw_output_close(struct hw_output *output)
{
    if (!output)
        return;
    hw_fd_close(&output->replaced);
    hw_fd_close(&output->fd);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->target);
    free(output);
}

static hw_error *write_compressed(struct hw_output *output, const struct hw_buf *text)
{
    size_t capacity = ZSTD_compressBound(text->size);
    HW_AUTO(free) char *frame = HW_NEED(malloc(capacity));
    ZSTD_CCtx *context = HW_NEED(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t size = ZSTD_compress2(context, frame, capacity, text->data, text->size);
    ZSTD_freeCCtx(context);
    if (ZSTD_isError(size))
        return hw_fail(HW_ERR_SYSTEM, "cannot compress %s: %s", output->name,
                       ZSTD_getErrorName(size));
    return hw_output_write(output, frame, size);
}

static bool is_compressed(const struct hw_output *output)
{
    return hw_ends_with(output->name, ".zst");
}

hw_error *hw_output_open_text(const char *path, struct hw_buf *text, struct hw_output **output)
{
    HW_TRY(hw_output_open(path, 0666, output));
    text->drain = is_compressed(*output) ? NULL : *output;
    return NULL;
}

hw_error *hw_output_finish_text(struct hw_output *output, const struct hw_buf *text)
{
    HW_TRY(hw_buf_check(text));
    HW_TRY(is_compressed(output) ? write_compressed(output, text)
                                 : hw_output_write(output, text->data, text->size));
    hw_output_write_behind(output);
    return NULL;
}

hw_error *hw_output_save(const char *path, const struct hw_buf *text)
{
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open(path, 0666, &output));
    HW_TRY(hw_output_finish_text(output, text));
    return hw_output_commit(output);
}

hw_error *hw_output_check_distinct(const char *output, const char *input)
{
    struct stat out, in;
    if (strcmp(output, "-") == 0 || stat(output, &out) != 0 || !S_ISREG(out.st_mode))
        return NULL;
    if ((strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &in) : stat(input, &in)) != 0)
        return NULL; // whoever reads it will say so
    if (out.st_dev != in.st_dev || out.st_ino != in.st_ino)
        return NULL;
    return hw_fail(HW_ERR_USAGE, "the output %s would replace the input %s; choose another name",
                   output, input);
}
