// Branch profiles of unmodified programs, on machines without branch hardware.
//
// The kernel's software clock says which threads use the CPU (ticker.h). Some ticks (pace.h)
// send a sampler (samplers.h) to hold that thread for a moment (hold.h) and to emulate a burst of
// its next instructions (burst.h, x86/emulator.h). The branches taken on the way go to a perf.data
// file (writer.h).
//
// A command that the recorder starts itself gets its signals through child.h.
#pragma once

#include "base/env.h"
#include "record/x86/emulator.h"

enum {
    HW_MAX_PACED_RATE = 100,
    HW_MAX_RATE = 5000,
    HW_MAX_BURST = 1000000,
};

struct hw_record_options {
    const char *output;
    const char *const *command; // ends with NULL; or is NULL, to record `pid`
    pid_t pid;
    double duration; // for `pid`, in seconds; 0: until it ends, or SIGINT, SIGTERM or SIGHUP
    unsigned rate;   // bursts for each second that a thread computes; 0: as pace.h allows
    unsigned burst;  // instructions in a burst; 0: see burst.h, but with a rate the usual number
};

// The nanoseconds that a thread computes from one tick to the next.
static inline uint64_t hw_tick_period(const struct hw_record_options *options)
{
    return 1000000000 / (options->rate ? options->rate : HW_MAX_PACED_RATE);
}

// Why a tick led to no burst.
enum hw_miss {
    HW_MISS_NONE,
    HW_MISS_IDLE,    // the thread went to sleep, or ended
    HW_MISS_BUSY,    // no sampler was free
    HW_MISS_REFUSED, // the thread may not be traced
    HW_MISS_MASKED,  // there is no harmless signal to stop it with
    HW_MISS_FOREIGN, // it does not run x86-64 code
    HW_MISS_CHANGED, // its code was not what an earlier burst had seen
    HW_MISS_COUNT
};

struct hw_record_tally {
    uint64_t branches;
    uint64_t bursts[HW_HALT_COUNT]; // by how they ended; HW_RUNNING counts the full ones
    uint64_t misses[HW_MISS_COUNT];
};

struct hw_record_outcome {
    struct hw_record_tally counts;
    int wait_status; // of the command
    int exec_errno;  // if the command could not be started
};

// Takes over the process's signals while it runs, so the caller must have no other threads. A
// command inherits standard input and output, and the caller's own become /dev/null.
hw_error *hw_record(const struct hw_record_options *options, const struct hw_env *env,
                    struct hw_record_outcome *outcome);

// Whether the CPU records branch stacks itself, and this user may ask it to.
bool hw_has_branch_hardware(void);
