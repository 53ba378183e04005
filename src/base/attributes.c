#include "base/attributes.h"

#include <errno.h>
#include <linux/limits.h>
#include <linux/xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

struct transfer {
    int fd;
    const char *name, *model;
    const struct hw_env *env;
};

static void warn_lacks(const struct transfer *transfer, const char *what, const char *name,
                       const char *why)
{
    hw_warn(transfer->env, "%s lacks the %s%s of %s: %s", transfer->name, what, name,
            transfer->model, why);
}

// Returns the mode that is safe with the IDs that the output has got. Another ID is worth a word
// only if the mode tells it from the rest of the world.
static mode_t take_ids(const struct transfer *transfer, const struct stat *model)
{
    const mode_t use = S_IROTH | S_IXOTH;
    mode_t mode = model->st_mode & ALLPERMS, others = mode & S_IRWXO;
    if (fchown(transfer->fd, (uid_t)-1, model->st_gid) != 0) {
        if (mode & S_ISGID || (mode >> 3 ^ others) & use)
            warn_lacks(transfer, "group", mode & S_ISGID ? " and the set-group-ID bit" : "",
                       strerror(errno));
        mode &= ~(S_ISGID | (S_IRWXG & ~(others << 3)));
    }
    if (fchown(transfer->fd, model->st_uid, (gid_t)-1) != 0) {
        if (mode & S_ISUID || (mode >> 6 ^ others) & use)
            warn_lacks(transfer, "owner", mode & S_ISUID ? " and the set-user-ID bit" : "",
                       strerror(errno));
        mode &= ~S_ISUID;
    }
    return mode;
}

static void take_extended(const struct transfer *transfer, const char *name, char *value)
{
    const char *what = strcmp(name, XATTR_NAME_CAPS) == 0 ? "file capabilities in " : "attribute ";
    if (strcmp(name, XATTR_NAME_IMA) == 0 || strcmp(name, XATTR_NAME_EVM) == 0) {
        warn_lacks(transfer, what, name, "it signs the old contents");
        return;
    }
    ssize_t size = getxattr(transfer->model, name, value, XATTR_SIZE_MAX);
    if (size < 0 || fsetxattr(transfer->fd, name, value, (size_t)size, 0) != 0)
        warn_lacks(transfer, what, name, strerror(errno));
}

// A change of owner clears capabilities and set-ID bits, and an access list sets the mode.
hw_error *hw_take_attributes(int fd, const char *name, const char *model, const struct hw_env *env)
{
    const struct transfer transfer = {fd, name, model, env};
    struct stat status;
    if (stat(model, &status) != 0)
        return hw_fail_errno("%s", model);
    mode_t mode = take_ids(&transfer, &status);

    HW_AUTO(free) char *names = HW_NEED(malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX));
    fremovexattr(fd, XATTR_NAME_POSIX_ACL_ACCESS); // which the folder may have passed on
    ssize_t size = listxattr(model, names, XATTR_LIST_MAX);
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        take_extended(&transfer, names + at, names + XATTR_LIST_MAX);
    return fchmod(fd, mode) == 0 ? NULL : hw_fail_errno("cannot write %s", name);
}

hw_error *hw_output_take_attributes(struct hw_output *output, const char *model,
                                    const struct hw_env *env)
{
    return output->temporary ? hw_take_attributes(output->fd, output->name, model, env) : NULL;
}
