#include "overlay/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

bool hw_is_privileged(const char *path)
{
    struct stat status;
    return (stat(path, &status) == 0 && status.st_mode & (S_ISUID | S_ISGID)) ||
           getxattr(path, "security.capability", NULL, 0) > 0;
}

static hw_error *check_current(const struct hw_overlay_file *file, const char *replacement,
                               bool may_be_mounted)
{
    struct stat new, old;
    if (stat(replacement, &new) != 0 || stat(file->path, &old) != 0)
        return hw_fail_errno("%s", access(replacement, F_OK) ? replacement : file->path);
    if (new.st_dev == old.st_dev &&new.st_ino == old.st_ino)
        return may_be_mounted ? NULL
                              : hw_fail(HW_ERR_MISMATCH,
                                        "%s is mounted over already, so the installed file cannot "
                                        "be seen from here",
                                        file->path);
    struct hw_fingerprint now;
    HW_TRY(hw_fingerprint(file->path, &file->original, &now));
    if (now.size != file->original.size || now.hash != file->original.hash ||
        hw_is_privileged(file->path))
        return hw_fail(HW_ERR_MISMATCH, "%s has changed since it was optimized", file->path);
    return NULL;
}

hw_error *hw_overlay_keep_current(struct hw_overlay *overlay, bool may_be_mounted,
                                  const struct hw_env *env, size_t *stale)
{
    size_t kept = 0;
    *stale = 0;
    HW_EACH (file, &overlay->files) {
        if (file->is_extra)
            continue;
        const char *replacement =
            HW_NEED(hw_arena_printf(&overlay->arena, "%s%s", overlay->dir, file->path));
        HW_AUTO(hw_error_free) hw_error *why = check_current(file, replacement, may_be_mounted);
        if (why)
            hw_warn(env, "%s; its stand-in in %s is not used", why->message, overlay->name);
        else
            overlay->files.at[kept++] = *file;
        *stale += why != NULL;
    }
    overlay->files.count = kept;
    return NULL;
}

static bool has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool hw_mount_needs_user_namespace(void)
{
    return !has_capability(CAP_SYS_ADMIN);
}

static bool write_setting(pid_t pid, const char *name, const char *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    HW_SCOPED(hw_fd_close) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

static bool map_own_id(const char *name, unsigned id)
{
    char line[64];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(getpid(), name, line);
}

static bool enter_as_user(void)
{
    unsigned user = geteuid(), group = getegid();
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_setting(getpid(), "setgroups", "deny") && map_own_id("uid_map", user) &&
           map_own_id("gid_map", group);
}

// Gives every id that exists here the same number in the namespace of `pid`.
static bool map_all_ids(pid_t pid, const char *name)
{
    char path[64], ranges[4096] = {0};
    snprintf(path, sizeof path, "/proc/self/%s", name);
    HW_SCOPED(hw_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, ranges, sizeof ranges - 1) < 0)
        return false;
    HW_SCOPED(hw_buf_free) struct hw_buf map = {0};
    for (char *at = ranges; strpbrk(at, "0123456789");) {
        unsigned long first = strtoul(at, &at, 10);
        (void)strtoul(at, &at, 10); // the id in the parent namespace
        hw_buf_printf(&map, "%lu %lu %lu\n", first, first, strtoul(at, &at, 10));
    }
    return write_setting(pid, name, hw_buf_text(&map));
}

// The root of a container may not mount, but must go on owning files and changing its user. Only a
// process that stays outside can map more ids than its own.
static bool enter_as_root(void)
{
    int gate[2], status = 0;
    if (pipe2(gate, O_CLOEXEC) != 0)
        return false;
    pid_t self = getpid(), mapper = fork();
    if (mapper == 0) {
        close(gate[1]);
        bool is_mapped = read(gate[0], &(char){0}, 1) == 0 && map_all_ids(self, "uid_map") &&
                         map_all_ids(self, "gid_map");
        _exit(is_mapped ? 0 : errno);
    }
    int failure = mapper > 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 ? 0 : errno;
    close(gate[0]);
    close(gate[1]);
    if (mapper > 0)
        TEMP_FAILURE_RETRY(waitpid(mapper, &status, 0));
    errno = failure ?: WEXITSTATUS(status);
    return errno == 0;
}

static hw_error *enter_namespace(void)
{
    bool is_root = has_capability(CAP_SETUID) && has_capability(CAP_SETGID);
    bool has_entered = !hw_mount_needs_user_namespace() ? unshare(CLONE_NEWNS) == 0
                       : is_root                        ? enter_as_root()
                                                        : enter_as_user();
    // As a slave, the namespace sees what the system mounts later, but passes nothing back.
    if (has_entered && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0)
        return NULL;
    return hw_fail(HW_ERR_SYSTEM,
                   "cannot make a private mount namespace: %s; that takes root, or a system that "
                   "allows user namespaces (see user.max_user_namespaces and "
                   "kernel.apparmor_restrict_unprivileged_userns), or in a container "
                   "CAP_SYS_ADMIN",
                   strerror(errno));
}

static hw_error *mount_file(const char *replacement, const char *path)
{
    struct statvfs system;
    if (statvfs(replacement, &system) != 0)
        return hw_fail_errno("%s", replacement);
    if (system.f_flag & ST_NOEXEC)
        return hw_fail(HW_ERR_SYSTEM, "%s is on a file system that is mounted noexec", replacement);
    // A user namespace may not lift the restrictions that a mount came with.
    unsigned long kept = system.f_flag & (ST_NOSUID | ST_NODEV);
    if (mount(replacement, path, NULL, MS_BIND, NULL) != 0 ||
        mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, NULL) != 0)
        return hw_fail_errno("cannot mount %s over %s", replacement, path);
    return NULL;
}

hw_error *hw_overlay_mount(const struct hw_overlay *overlay, const char *dir)
{
    HW_TRY(enter_namespace());
    HW_SCOPED(hw_arena_free) struct hw_arena arena = {0};
    HW_EACH (file, &overlay->files)
        HW_TRY(mount_file(HW_NEED(hw_arena_printf(&arena, "%s%s", dir, file->path)), file->path));
    return NULL;
}
