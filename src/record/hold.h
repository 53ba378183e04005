// Holding a running thread still for a moment, without its noticing.
//
// PTRACE_INTERRUPT would not do: it can land in a system call, which then fails with EINTR or
// returns a short count. Instead the thread is seized, which does not disturb it, and an alarm that
// rings only in user code sends it a signal. That stops it for its tracer, who discards the signal.
// The signal is one that would do nothing if the tracer died first.
//
// A thread is traced only from hw_hold() to hw_release(), so debuggers and set-user-ID programs
// work in between, and ignored signals do not wake it.
#pragma once

#include "record/record.h"

#include <signal.h>
#include <time.h>

// The C libraries keep these two signals for themselves, and let no program block or wait for them.
enum { HW_FIRST_LIBC_SIGNAL = 32, HW_SECOND_LIBC_SIGNAL };

// Wakes a tracer that waits. The process needs a handler for it, without SA_RESTART.
#define HW_PATIENCE_SIGNAL SIGRTMAX

// Belongs to the thread that has opened it.
struct hw_tracer {
    timer_t patience;
    pid_t tid; // of the last thread that was seized
    int alarm;
    bool is_stopped; // by the alarm
    // A running thread cannot be detached, except by the end of the thread that traces it. So when
    // this is set after hw_release(), that thread must end.
    bool is_attached;
};

hw_error *hw_tracer_open(struct hw_tracer *tracer);
void hw_tracer_close(struct hw_tracer *tracer);

// Stops a thread after it has computed for `delay` nanoseconds, and reads its registers. Gives up
// if it sleeps. Whatever the result, hw_release() must follow.
enum hw_miss hw_hold(struct hw_tracer *tracer, pid_t tid, uint64_t delay, struct hw_cpu *cpu);
void hw_release(struct hw_tracer *tracer);

// Fails, with the cause and the fix, if this machine or this user cannot hold threads of `pid`.
hw_error *hw_hold_check(pid_t pid);
