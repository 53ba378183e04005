// The command that the recorder starts. Whoever started the recorder takes it for the command, so
// the recorder stands in for it: it passes signals on, and stops when the command stops.
//
// A signal for the whole process group, such as Ctrl-C, reaches the command by itself and must not
// be repeated, but it looks just like one for the recorder alone. To tell them apart, a witness
// process sits in the group with every signal blocked, and is asked whether it has got one too.
#pragma once

#include "record/record.h"

#include <signal.h>

struct hw_child {
    const struct hw_record_options *options;
    pid_t pid, witness; // 0 when there is none
    bool adopts;        // the orphans among its descendants
    int gate;           // a socket to the child, until it calls exec
    int hearing;        // a socket to the witness
};

// Forks a child that waits for hw_child_start(). The caller has blocked every signal; `mask` is
// the command's.
hw_error *hw_child_create(struct hw_child *child, const struct hw_record_options *options,
                          const sigset_t *mask);

// Lets the child call exec. If that fails, `*exec_errno` says why.
hw_error *hw_child_start(struct hw_child *child, int *exec_errno);

// The recorder has received a signal.
void hw_child_relay(const struct hw_child *child, int signal_number, pid_t sender);

// The signal that job control has stopped the command with, or 0.
int hw_child_stop_signal(const struct hw_child *child);

// Stops the recorder with that signal, until it or the command is continued.
void hw_child_stop_along(const struct hw_child *child, int signal_number);

// Collects the descendants that have been left to the recorder, and have ended.
void hw_child_reap_orphans(const struct hw_child *child);

// Waits for the command's end, and returns its wait status.
int hw_child_wait(struct hw_child *child);

// A child that was never started ends; one that was is waited for.
void hw_child_close(struct hw_child *child);
