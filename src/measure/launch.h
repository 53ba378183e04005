// One run of a command, timed, and leaving no process behind.
//
// A keeper process mounts the overlay, starts the command and holds the stopwatch, so making and
// ending a namespace is not timed. It adopts whatever the command leaves running, and ends that.
// It does the same at once if its parent is interrupted or dies.
#pragma once

#include "overlay/overlay.h"

#include <signal.h>

// Holds off the signals that would end the process, so that it can clean up first.
struct hw_interrupts {
    int fd; // readable once one has come
    sigset_t before;
};

hw_error *hw_interrupts_hold(struct hw_interrupts *interrupts);
// Fails if a signal has come.
hw_error *hw_interrupts_check(const struct hw_interrupts *interrupts);
// A signal that has come takes effect now. Takes a zeroed struct too.
void hw_interrupts_release(struct hw_interrupts *interrupts);

struct hw_launch {
    const char *const *command;       // ends with NULL
    const struct hw_overlay *overlay; // or NULL
    const char *dir;                  // where the overlay's files are taken from

    // If set, a process of its own calls this to run the command, as a recorder does. `streams`
    // are for the command.
    hw_error *(*runner)(const void *context, const int streams[3], int *wait_status);
    const void *context;
};

// What a command wrote to one of its streams.
struct hw_printed {
    uint64_t hash;
    size_t size;        // of `tail`
    char tail[1 << 18]; // the end of it, with spaces for NUL bytes, and then one
};

struct hw_timed_run {
    double seconds, user_seconds, system_seconds;
    int wait_status;
    bool left_processes;
    struct hw_printed out, err;
    char failure[1024]; // why the keeper or the runner could not do its work, or ""
    bool is_finished;
};

// A run lives in memory that the keeper shares. NULL if there is none.
struct hw_timed_run *hw_timed_run_new(void);
void hw_timed_run_free(struct hw_timed_run *run);
HW_DEFINE_AUTO(hw_timed_run_free)

// If standard input is a file, each run reads it from the same place. Otherwise it gets nothing.
// The caller must have no other thread.
hw_error *hw_launch(const struct hw_launch *launch, const struct hw_interrupts *interrupts,
                    struct hw_timed_run *run);

// The time on a steady clock.
double hw_seconds(void);
