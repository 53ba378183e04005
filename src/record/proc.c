#include "record/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

static bool read_text(const char *path, char *text, size_t capacity)
{
    HW_SCOPED(hw_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, capacity - 1);
    text[HW_MAX(size, 0)] = '\0';
    return size > 0;
}

static const char *field(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : "";
}

bool hw_thread_status(pid_t tid, struct hw_thread_status *status)
{
    char path[64], text[1 << 15]; // the list of groups comes first, and can be long
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", tid, tid);
    if (!read_text(path, text, sizeof text))
        return false;
    *status = (struct hw_thread_status){
        .state = *field(text, "\nState:\t"),
        .process = (pid_t)strtol(field(text, "\nTgid:"), NULL, 10),
        .parent = (pid_t)strtol(field(text, "\nPPid:"), NULL, 10),
        .tracer = (pid_t)strtol(field(text, "\nTracerPid:"), NULL, 10),
        .blocked = strtoull(field(text, "\nSigBlk:"), NULL, 16),
        .ignored = strtoull(field(text, "\nSigIgn:"), NULL, 16),
        .caught = strtoull(field(text, "\nSigCgt:"), NULL, 16),
    };
    const char *name = field(text, "Name:\t");
    memcpy(status->name, name, HW_MIN(strcspn(name, "\n"), sizeof status->name - 1));
    return true;
}

hw_error *hw_list_threads(pid_t pid, hw_u32_vec *tids)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return hw_fail_errno("cannot list the threads of process %d", pid);
    hw_error *error = NULL;
    for (const struct dirent *entry; !error && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            error = hw_vec_push(tids, (uint32_t)strtoul(entry->d_name, NULL, 10));
    closedir(folder);
    return error;
}

long hw_kernel_setting(const char *path, long fallback)
{
    char text[32];
    return read_text(path, text, sizeof text) ? strtol(text, NULL, 10) : fallback;
}
