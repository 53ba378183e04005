// Adds the counts to their file. Writers take turns by a lock on it, and replace it whole, so that
// a reader never sees half of one. The counters are not touched until there is a place for them.
#include "rewrite/instrument/runtime/runtime.h"

#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/resource.h>
#include <linux/stat.h>

enum { MAX_NAME = 255, MAX_LINKS = 8, STANDARD_ERROR = 2 };

// The kernel's headers leave these to the C library.
enum { TYPE = 0170000, REGULAR = 0100000, LINK = 0120000, DEVICE = 0020000, SHARED = 01002 };

struct location {
    long folder, file, temporary; // descriptors, or below 0
    char name[MAX_NAME + 1];
    struct statx status; // of `name`
    struct text temporary_name;
};

static void set_fd(long *fd, long new_fd)
{
    if (*fd >= 0)
        SYS(close, *fd);
    *fd = new_fd;
}

static void location_free(struct location *location)
{
    if (location->temporary >= 0)
        SYS(unlinkat, location->folder, text_string(&location->temporary_name));
    if (location->file >= 0) // closing is not enough if another thread has forked meanwhile
        SYS(flock, location->file, LOCK_UN);
    set_fd(&location->temporary, -1);
    set_fd(&location->file, -1);
    set_fd(&location->folder, -1);
    text_free(&location->temporary_name);
}

static long look_at(long folder, const char *name, struct statx *status)
{
    return SYS(statx, folder, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, status);
}

// In a folder such as /tmp, anybody could have put a link or a file in our way. The owner of a name
// there is the only one who can change it, so what has passed this check stays as it is.
static bool is_planted(const struct location *location)
{
    struct statx folder;
    return look_at(location->folder, "", &folder) < 0 ||
           ((folder.stx_mode & SHARED) == SHARED && location->status.stx_uid != folder.stx_uid &&
            location->status.stx_uid != SYS(geteuid));
}

// Makes `rest` the target of the link `location->name`, followed by what it had from `at` on.
static long splice_link(const struct location *location, struct text *rest, size_t at)
{
    SCOPED(text_free) struct text spliced = {0};
    char *room = text_room(&spliced, HW_MAX_COUNTS_PATH);
    long size = room ? SYS(readlinkat, location->folder, location->name, room, HW_MAX_COUNTS_PATH)
                     : -ENOMEM;
    if (size < 0)
        return size;
    spliced.size = (size_t)size;
    text_put(&spliced, rest->data + at, rest->size - at);
    rest->size = 0;
    text_put(rest, spliced.data, spliced.size);
    return spliced.failed || rest->failed ? -ENOMEM : 0;
}

// Walks the path name by name, and leaves the last one in `location`. That one need not exist.
static long find_folder(struct location *location, const char *path)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    SCOPED(text_free) struct text rest = {0};
    text_puts(&rest, path);
    set_fd(&location->folder, SYS(openat, AT_FDCWD, *path == '/' ? "/" : ".", flags));
    for (size_t at = 0, links = 0, size; location->folder >= 0;) {
        const char *text = text_string(&rest);
        while (text[at] == '/')
            at++;
        for (size = 0; size < MAX_NAME && text[at] && text[at] != '/';)
            location->name[size++] = text[at++];
        location->name[size] = '\0';
        if (text[at] && text[at] != '/')
            return -ENAMETOOLONG;
        bool exists = look_at(location->folder, location->name, &location->status) == 0;
        if (exists && (location->status.stx_mode & TYPE) == LINK) {
            long failure = is_planted(location)  ? -EPERM
                           : ++links > MAX_LINKS ? -ELOOP
                                                 : splice_link(location, &rest, at);
            if (failure)
                return failure;
            if (rest.data[0] == '/')
                set_fd(&location->folder, SYS(openat, AT_FDCWD, "/", flags));
            at = 0;
        } else if (text[at] && *text == '/' && at == 1 + size) {
            rest.data[at] = '\0'; // `qemu -L` shows another root, but the real folders in it
            set_fd(&location->folder, SYS(openat, AT_FDCWD, text, flags));
            rest.data[at] = '/';
        } else if (text[at]) {
            set_fd(&location->folder, SYS(openat, location->folder, location->name, flags));
        } else {
            return exists && is_planted(location) ? -EPERM : 0;
        }
    }
    return location->folder;
}

// The one who had the lock before has put a new file in the place of the one that we waited for.
static long lock_file(struct location *location)
{
    const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    for (struct statx named;; SYS(flock, location->file, LOCK_UN)) {
        set_fd(&location->file, SYS(openat, location->folder, location->name, flags, 0600));
        long failure =
            location->file < 0 ? location->file : look_at(location->file, "", &location->status);
        if (failure || is_planted(location))
            return failure ?: -EPERM;
        if ((location->status.stx_mode & TYPE) != REGULAR)
            return (location->status.stx_mode & TYPE) == DEVICE ? 0 : -EINVAL;
        failure = SYS(flock, location->file, LOCK_EX);
        if (failure)
            return failure;
        if (look_at(location->folder, location->name, &named) == 0 &&
            named.stx_ino == location->status.stx_ino)
            return 0;
    }
}

static long open_temporary(struct location *location)
{
    text_puts(&location->temporary_name, ".hotweld-"); // the lock makes the number ours
    text_number(&location->temporary_name, location->status.stx_ino, 16);
    const char *name = text_string(&location->temporary_name);
    SYS(unlinkat, location->folder, name);
    location->temporary =
        SYS(openat, location->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
            location->status.stx_mode & 0666);
    return location->temporary < 0 ? location->temporary : 0;
}

// Appends up to `size` bytes, and returns how many, or minus an errno.
static long read_more(long fd, struct text *text, size_t size)
{
    char *room = text_room(text, size);
    long got = room ? SYS(read, fd, room, size) : -ENOMEM;
    text->size += got > 0 ? (size_t)got : 0;
    return got;
}

// `text` holds the signature. This appends the rest of a file that starts with the same. Any other
// is left from another build, unless it was written while we ran, or before our process's exec.
static long read_earlier_counts(const struct location *location, struct text *text)
{
    const struct process *process = loaded(descriptor.process);
    size_t size = text->size, same = 0;
    long got = read_more(location->file, text, size);
    while (size + same < text->size && text->data[same] == text->data[size + same])
        same++;
    text->size = size;
    struct statx_timestamp written = location->status.stx_mtime;
    bool is_fresh = process->has_started &&
                    (uint64_t)written.tv_sec * 1000000000 + written.tv_nsec > process->started;
    if (got > 0 && same < size)
        return is_fresh || descriptor.appends_pid ? -EBUSY : 0;
    while (got > 0)
        got = read_more(location->file, text, location->status.stx_size);
    return got;
}

static long commit(struct location *location, const struct text *text)
{
    struct rlimit64 limit; // to write past it would raise a signal
    if (SYS(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 && text->size > limit.rlim_cur)
        return -EFBIG;
    long failure = text_write(text, location->temporary)
                       ?: SYS(renameat2, location->folder, text_string(&location->temporary_name),
                              location->folder, location->name);
    if (!failure)
        set_fd(&location->temporary, -1);
    return failure;
}

static long save_as(const char *path, bool replaces, bool *are_taken)
{
    SCOPED(location_free) struct location location;
    location.folder = location.file = location.temporary = -1;
    location.temporary_name = (struct text){0};
    SCOPED(text_free) struct text text = {0}, sum = {0};
    put_signature(&text);
    size_t signature_size = text.size;
    long failure = find_folder(&location, path) ?: lock_file(&location);
    bool is_device = !failure && (location.status.stx_mode & TYPE) == DEVICE;
    if (!failure && !is_device)
        failure = open_temporary(&location) ?: replaces ? 0 : read_earlier_counts(&location, &text);
    if (failure)
        return failure;

    bool has_earlier = text.size > signature_size;
    *are_taken = true;
    take_counts(&text);
    if (has_earlier)
        sum_lines(&text, &sum);
    return is_device ? text_write(&text, location.file)
                     : commit(&location, has_earlier ? &sum : &text);
}

static void put_failure(struct text *message, const char *path, long failure)
{
    text_puts(message, "hotweld: cannot write the counts to ");
    text_puts(message, path);
    text_puts(message, failure == -EPERM    ? ": another user has put something there"
                       : failure == -EBUSY  ? ": another binary has just written its own there"
                       : failure == -ENOENT ? ": there is no such folder"
                       : failure == -EACCES ? ": permission denied"
                                            : "");
    text_puts(message, " (errno ");
    text_number(message, (uint64_t)-failure, 10);
    text_puts(message, ")\n");
}

static const char *name_file(struct text *path, long pid, bool is_spare)
{
    path->size = 0;
    const struct process *process = loaded(descriptor.process);
    text_puts(path, process->has_started ? process->path : loaded(descriptor.path));
    if (descriptor.appends_pid || is_spare) {
        text_puts(path, ".");
        text_number(path, (uint64_t)pid, 10);
        if (is_spare) {
            text_puts(path, "-");
            text_number(path, descriptor.id, 16);
        }
        text_puts(path, ".fdata");
    }
    return text_string(path);
}

void save_counts(long pid, bool replaces)
{
    SCOPED(text_free) struct text path = {0}, message = {0};
    bool are_taken = false;
    long failure = save_as(name_file(&path, pid, false), replaces, &are_taken);
    // A program and its libraries may have one prefix, and the spare name matches PREFIX.*.fdata.
    if (failure == -EBUSY && descriptor.appends_pid)
        failure = save_as(name_file(&path, pid, true), replaces, &are_taken);
    if (failure)
        put_failure(&message, text_string(&path), failure);
    if (failure && !are_taken && !save_as(name_file(&path, pid, true), replaces, &are_taken)) {
        text_puts(&message, "hotweld: wrote them to ");
        text_puts(&message, text_string(&path));
        text_puts(&message, "\n");
    }
    struct family *family = loaded(descriptor.family);
    uint64_t lost = __atomic_exchange_n(&family->transfers_lost, 0, __ATOMIC_RELAXED);
    if (lost) {
        text_puts(&message, "hotweld: the table of targets was full, and lacks ");
        text_number(&message, lost, 10);
        text_puts(&message, " indirect calls and jumps\n");
    }
    text_write(&message, STANDARD_ERROR);
}
