// Branch profiles of unmodified programs, on machines without branch hardware.
//
// The kernel's software clock says which threads of the targets (targets.h) use the CPU (ticker.h).
// Some ticks (pace.h) send a sampler (samplers.h) to hold that thread for a moment (hold.h) and to
// emulate a burst of its next instructions (burst.h, arch/emulator.h). The branches taken on the
// way go to a perf.data file.
//
// A command that the recorder starts itself gets its signals through child.h.
#pragma once

#include "arch/emulator.h"
#include "base/env.h"

enum {
    HW_MAX_PACED_RATE = 100,
    HW_MAX_RATE = 5000,
    HW_USUAL_BURST = 32000,
    HW_MAX_BURST = 1000000,
};

struct hw_record_options {
    const char *output;
    unsigned rate;  // bursts for each second that a thread computes; 0: as pace.h allows
    unsigned burst; // instructions in a burst; 0: see burst.h, but with a rate the usual number
    bool is_uncompressed;
    bool is_quiet; // for perf

    const char *const *command; // ends with NULL; or is NULL, to record running processes
    // The command's standard input, output and error. If NULL, it takes over the caller's, whose
    // input and output become /dev/null, so that the other end of a pipe sees the command close it.
    const int *streams;
    bool ignores_daemons; // end with the command, though processes that it has started remain

    const uint32_t *pids; // with their descendants
    size_t pid_count;
    char *const *cgroups; // their folders (cgroup.h), and then NULL; or NULL
    double duration;      // in seconds; 0: until they end, or SIGINT, SIGTERM or SIGHUP
};

// The nanoseconds that a thread computes from one tick to the next.
static inline uint64_t hw_tick_period(const struct hw_record_options *options)
{
    return 1000000000 / (options->rate ? options->rate : HW_MAX_PACED_RATE);
}

// Why a tick led to no burst.
enum hw_miss {
    HW_MISS_NONE,
    HW_MISS_IDLE,       // the thread went to sleep, or ended
    HW_MISS_BUSY,       // no sampler was free
    HW_MISS_REFUSED,    // the thread may not be traced
    HW_MISS_LEAK_CHECK, // its process will need to trace itself
    HW_MISS_FOREIGN,    // it runs code of another instruction set
    HW_MISS_COUNT
};

struct hw_record_tally {
    uint64_t branches;
    uint64_t bursts[HW_HALT_COUNT]; // by how they ended; HW_RUNNING counts the full ones
    uint64_t misses[HW_MISS_COUNT];
};

struct hw_record_outcome {
    struct hw_record_tally counts; // zeros if perf has done the work
    bool has_gaps;                 // a warning has said what could not be recorded
    int wait_status;               // of the command
    int exec_errno;                // if the command could not be started
};

// Takes over the process's signals while it runs, so the caller must have no other threads.
hw_error *hw_record(const struct hw_record_options *options, const struct hw_env *env,
                    struct hw_record_outcome *outcome);
