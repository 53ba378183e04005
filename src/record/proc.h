// What /proc says about processes and threads.
#pragma once

#include "base/arena.h"
#include "base/vec.h"

#include <sys/types.h>

struct hw_thread_status {
    char name[16];
    char state; // as in ps(1)
    pid_t process, parent, tracer;
    uint64_t size;                              // of the address space, in KiB
    uint64_t pending, blocked, ignored, caught; // sets of signals
};

static inline uint64_t hw_signal_bit(int signal_number)
{
    return (uint64_t)1 << (signal_number - 1);
}

// False if there is no such thread. Safe in the child of a fork.
bool hw_thread_status(pid_t tid, struct hw_thread_status *status);

bool hw_has_children(pid_t tid);

// Each of these adds to its list. A process that has ended has no threads.
hw_error *hw_list_threads(pid_t pid, hw_u32_vec *tids);
hw_error *hw_list_processes(hw_u32_vec *pids);

// Whether a process runs a set-user-ID or set-group-ID program, or one with capabilities. True too
// if the kernel hides that, as it does from other users once the privileges are gained.
bool hw_runs_privileged_program(pid_t pid);

// Whether `text` is part of the environment that a process started with.
bool hw_environment_has(pid_t pid, const char *text);

struct hw_mapping {
    uint64_t start, end, offset, inode;
    uint32_t major, minor, protection;
    bool is_shared;
    const char *path; // "" if it has none
};

struct hw_mappings {
    HW_VEC(struct hw_mapping) list; // in address order
    struct hw_arena arena;
};

// The mappings of the process of thread `tid`.
hw_error *hw_list_mappings(pid_t tid, struct hw_mappings *mappings);
// The one that holds `address`, or NULL.
const struct hw_mapping *hw_mapping_at(const struct hw_mappings *mappings, uint64_t address);
void hw_mappings_free(struct hw_mappings *mappings);

// The number in a file of /proc/sys, or `fallback` if there is none.
long hw_kernel_setting(const char *path, long fallback);
