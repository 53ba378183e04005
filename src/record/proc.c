#include "record/proc.h"

#include "base/sort.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>

static size_t read_text(const char *path, char *text, size_t capacity)
{
    HW_SCOPED(hw_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, capacity - 1);
    text[HW_MAX(size, 0)] = '\0';
    return HW_MAX(size, 0);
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
        .size = strtoull(field(text, "\nVmSize:"), NULL, 10),
        .pending = strtoull(field(text, "\nSigPnd:"), NULL, 16) |
                   strtoull(field(text, "\nShdPnd:"), NULL, 16),
        .blocked = strtoull(field(text, "\nSigBlk:"), NULL, 16),
        .ignored = strtoull(field(text, "\nSigIgn:"), NULL, 16),
        .caught = strtoull(field(text, "\nSigCgt:"), NULL, 16),
    };
    const char *name = field(text, "Name:\t");
    memcpy(status->name, name, HW_MIN(strcspn(name, "\n"), sizeof status->name - 1));
    return true;
}

bool hw_has_children(pid_t tid)
{
    char path[64], text[2];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", tid, tid);
    return read_text(path, text, sizeof text);
}

static hw_error *list_numbers(const char *path, hw_u32_vec *numbers)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || errno == ESRCH ? NULL : hw_fail_errno("cannot list %s", path);
    hw_error *error = NULL;
    for (const struct dirent *entry; !error && (entry = readdir(folder));) {
        uint32_t number = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (number)
            error = hw_vec_push(numbers, number);
    }
    closedir(folder);
    return error;
}

hw_error *hw_list_threads(pid_t pid, hw_u32_vec *tids)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return list_numbers(path, tids);
}

hw_error *hw_list_processes(hw_u32_vec *pids)
{
    return list_numbers("/proc", pids);
}

bool hw_runs_privileged_program(pid_t pid)
{
    char path[64];
    struct stat program;
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (stat(path, &program) != 0)
        return errno == EACCES;
    return program.st_mode & (S_ISUID | S_ISGID) ||
           getxattr(path, "security.capability", NULL, 0) > 0;
}

bool hw_environment_has(pid_t pid, const char *text)
{
    char path[64], environment[1 << 17];
    snprintf(path, sizeof path, "/proc/%d/environ", pid);
    return memmem(environment, read_text(path, environment, sizeof environment), text,
                  strlen(text));
}

// Takes the next word, which is two hex numbers with a character between them.
static void take_pair(struct hw_line *line, uint64_t *first, uint64_t *second)
{
    char *end;
    *first = strtoull(hw_line_word(line).text, &end, 16);
    *second = strtoull(end + (*end != '\0'), NULL, 16);
}

// A line reads: START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH
static hw_error *add_mapping(struct hw_line *line, struct hw_mappings *mappings)
{
    struct hw_mapping mapping = {0};
    take_pair(line, &mapping.start, &mapping.end);
    struct hw_string permissions = hw_line_word(line);
    if (permissions.size != 4)
        return NULL;
    mapping.protection = (permissions.text[0] == 'r' ? PROT_READ : 0) |
                         (permissions.text[1] == 'w' ? PROT_WRITE : 0) |
                         (permissions.text[2] == 'x' ? PROT_EXEC : 0);
    mapping.is_shared = permissions.text[3] == 's';
    HW_TRY(hw_line_hex(line, "an offset", &mapping.offset));
    uint64_t major, minor;
    take_pair(line, &major, &minor);
    mapping.major = (uint32_t)major;
    mapping.minor = (uint32_t)minor;
    hw_parse_decimal(hw_line_word(line), &mapping.inode);
    mapping.path = HW_NEED(hw_arena_string(&mappings->arena, line->next, line->end - line->next));
    return hw_vec_push(&mappings->list, mapping);
}

hw_error *hw_list_mappings(pid_t tid, struct hw_mappings *mappings)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", tid);
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_open(path, &input));
    for (struct hw_line line;;) {
        HW_TRY(hw_line_read(input, &line));
        if (!line.next)
            return NULL;
        HW_TRY(add_mapping(&line, mappings));
    }
}

const struct hw_mapping *hw_mapping_at(const struct hw_mappings *mappings, uint64_t address)
{
    size_t rank = hw_rank(mappings->list.at, mappings->list.count, start, address);
    return rank && address < mappings->list.at[rank - 1].end ? &mappings->list.at[rank - 1] : NULL;
}

void hw_mappings_free(struct hw_mappings *mappings)
{
    hw_vec_free(&mappings->list);
    hw_arena_free(&mappings->arena);
    *mappings = (struct hw_mappings){0};
}

long hw_kernel_setting(const char *path, long fallback)
{
    char text[32];
    return read_text(path, text, sizeof text) ? strtol(text, NULL, 10) : fallback;
}
