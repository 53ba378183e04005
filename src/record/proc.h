// What /proc says about threads.
#pragma once

#include "base/arena.h"
#include "base/vec.h"

#include <sys/types.h>

struct hw_thread_status {
    char name[16];
    char state; // as in ps(1)
    pid_t parent, tracer;
    uint64_t blocked, ignored, caught; // sets of signals
};

static inline uint64_t hw_signal_bit(int signal_number)
{
    return (uint64_t)1 << (signal_number - 1);
}

// False if there is no such thread. Safe in the child of a fork.
bool hw_thread_status(pid_t tid, struct hw_thread_status *status);

hw_error *hw_list_threads(pid_t pid, hw_u32_vec *tids);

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
void hw_mappings_free(struct hw_mappings *mappings);

// The number in a file of /proc/sys, or `fallback` if there is none.
long hw_kernel_setting(const char *path, long fallback);
