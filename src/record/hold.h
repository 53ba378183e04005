// Holding a running thread still for a moment, without its noticing.
//
// PTRACE_INTERRUPT would not do: it can land in a system call, which then fails with EINTR or
// returns a short count. Instead the thread is seized, which does not disturb it, and an alarm that
// rings only in user code sends it a signal. That stops it for its tracer, who discards the signal.
//
// It must be a signal that the program cannot block, or it would arrive later, in some wait. Best
// is one that the C library reserves, if that would do nothing should the tracer die first.
// Otherwise it is SIGSTOP, and the kernel is set to send SIGCONT if the tracer dies.
//
// A thread is traced only from hw_hold() to hw_release(), so debuggers work in between, and ignored
// signals do not wake it.
#pragma once

#include "record/proc.h"
#include "record/record.h"

#include <signal.h>
#include <time.h>

// The C libraries keep these two signals for themselves, and let no program block or wait for them.
enum { HW_FIRST_LIBC_SIGNAL = 32, HW_SECOND_LIBC_SIGNAL };

// Wakes a tracer that waits. The process needs a handler for it, without SA_RESTART.
#define HW_PATIENCE_SIGNAL SIGRTMAX

// Belongs to the thread that has opened it, which must have no children.
struct hw_tracer {
    const struct hw_emulation *emulation;
    timer_t patience;
    int lifeline[2]; // a pipe whose closing sends SIGCONT
    int alarm;
    pid_t tid;                      // of the last thread that was seized
    struct hw_thread_status status; // of that thread, just before
    uint64_t handled_call;          // the last system call of its that a handler has interrupted
    bool is_stopped;
    int owed_signal; // the program's own, which it has stopped for
    // A running thread cannot be detached, except by the end of the thread that traces it. So when
    // this is set after hw_release(), that thread must end.
    bool is_attached;
};

hw_error *hw_tracer_open(struct hw_tracer *tracer, const struct hw_emulation *emulation);
void hw_tracer_close(struct hw_tracer *tracer);

// Stops a thread after it has computed for `delay` nanoseconds. Gives up if it sleeps for long.
// Whatever the result, hw_release() must follow.
enum hw_miss hw_hold(struct hw_tracer *tracer, pid_t tid, uint64_t delay);

// Lets the held thread run through its next system call, and holds it again. False unless that call
// returns to `pc`, and soon.
bool hw_hold_after_syscall(struct hw_tracer *tracer, uint64_t pc);

void hw_release(struct hw_tracer *tracer);

// Fails, with the cause and the fix, if this machine or this user cannot hold threads of `pid`.
hw_error *hw_hold_check(pid_t pid);
