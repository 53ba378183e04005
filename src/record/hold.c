#include "record/hold.h"

#include "record/proc.h"
#include "record/registers.h"
#include "record/ticker.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum {
    PATIENCE = 2000000, // nanoseconds between looks at a thread that has not stopped yet
    MOST_LOOKS = 25,    // at one that waits for a CPU, or stays in the kernel
};

hw_error *hw_tracer_open(struct hw_tracer *tracer)
{
    *tracer = (struct hw_tracer){.alarm = -1};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = HW_PATIENCE_SIGNAL};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &tracer->patience) != 0)
        return hw_fail_errno("cannot create a timer");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, HW_PATIENCE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    return NULL;
}

void hw_tracer_close(struct hw_tracer *tracer)
{
    timer_delete(tracer->patience);
}

static void set_patience(struct hw_tracer *tracer, long interval)
{
    timer_settime(tracer->patience, 0, &(struct itimerspec){{0, interval}, {0, interval}}, NULL);
}

// The signals that the kernel would drop if the thread were not traced.
static uint64_t dropped_signals(const struct hw_thread_status *status)
{
    uint64_t by_default = hw_signal_bit(SIGCHLD) | hw_signal_bit(SIGCONT) | hw_signal_bit(SIGURG) |
                          hw_signal_bit(SIGWINCH);
    return status->ignored | (by_default & ~status->caught);
}

// A C library's handlers for its own signals return at once from one that it has not sent.
static int harmless_signal(const struct hw_thread_status *status)
{
    static const int candidates[] = {HW_FIRST_LIBC_SIGNAL, HW_SECOND_LIBC_SIGNAL, SIGURG, SIGWINCH};
    uint64_t usable = dropped_signals(status) | (status->caught & hw_signal_bit(candidates[1])) |
                      (status->caught & hw_signal_bit(candidates[0]));
    HW_EACH_OF (candidate, candidates, HW_COUNT(candidates))
        if (usable & ~status->blocked & hw_signal_bit(*candidate))
            return *candidate;
    return 0;
}

// Lets a signal that is not ours take its course. If only the tracing kept it from being dropped,
// the system call that it has cut short starts again.
static void pass_on(pid_t tid, int signal_number)
{
    struct hw_thread_status status;
    if (hw_thread_status(tid, &status) && dropped_signals(&status) & hw_signal_bit(signal_number))
        hw_restart_interrupted_call(tid);
    ptrace(PTRACE_CONT, tid, NULL, (long)signal_number);
}

static bool is_runnable(pid_t tid)
{
    struct hw_thread_status status;
    return hw_thread_status(tid, &status) && (status.state == 'R' || status.state == 't');
}

// WNOWAIT leaves an exit status for the real parent, and keeps a signal from being lost if the
// recorder is killed while the thread is stopped for it.
static bool await_alarm(const struct hw_tracer *tracer, int alarm_signal)
{
    for (unsigned looks = 0; looks < MOST_LOOKS; looks++) {
        siginfo_t stop, cause;
        if (waitid(P_PID, tracer->tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0) {
            if (errno != EINTR || !is_runnable(tracer->tid))
                return false;
            continue;
        }
        bool is_signal = stop.si_code == CLD_TRAPPED && stop.si_status < NSIG;
        if (!is_signal || ptrace(PTRACE_GETSIGINFO, tracer->tid, NULL, &cause) != 0)
            return false; // it has ended, called exec, or been stopped by job control
        if (cause.si_signo == alarm_signal && cause.si_code == POLL_HUP &&
            cause.si_fd == tracer->alarm)
            return true;
        pass_on(tracer->tid, cause.si_signo);
    }
    return false;
}

enum hw_miss hw_hold(struct hw_tracer *tracer, pid_t tid, uint64_t delay, struct hw_cpu *cpu)
{
    struct hw_thread_status status;
    tracer->is_stopped = false;
    if (!hw_thread_status(tid, &status))
        return HW_MISS_IDLE;
    int alarm_signal = harmless_signal(&status);
    if (!alarm_signal)
        return HW_MISS_MASKED;
    // An exec resets handlers, and so could make the signal deadly: it must stop the thread.
    if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACEEXEC) != 0)
        return errno == EPERM && is_runnable(tid) ? HW_MISS_REFUSED : HW_MISS_IDLE;
    tracer->is_attached = true;
    tracer->tid = tid;
    tracer->alarm = hw_alarm_open(tid, alarm_signal, delay);
    if (tracer->alarm < 0)
        return errno == ESRCH ? HW_MISS_IDLE : HW_MISS_REFUSED;
    set_patience(tracer, PATIENCE);
    tracer->is_stopped = await_alarm(tracer, alarm_signal);
    if (!tracer->is_stopped)
        return HW_MISS_IDLE;
    return hw_read_registers(tid, cpu) ? HW_MISS_NONE : HW_MISS_FOREIGN;
}

void hw_release(struct hw_tracer *tracer)
{
    if (tracer->is_stopped && ptrace(PTRACE_DETACH, tracer->tid, NULL, NULL) == 0)
        tracer->is_attached = false;
    hw_fd_close(&tracer->alarm);
    set_patience(tracer, 0);
}

// Runs in a thread of its own, whose end detaches. Returns the errno of the refusal, or 0.
static void *try_attaching(void *pid_pointer)
{
    pid_t pid = *(const pid_t *)pid_pointer;
    char byte;
    bool is_allowed =
        ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0 &&
        process_vm_readv(pid, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0) >= 0;
    return (void *)(intptr_t)(is_allowed || errno == EFAULT ? 0 : errno);
}

static hw_error *explain_refusal(pid_t pid, const struct hw_thread_status *status)
{
    if (status->tracer)
        return hw_fail(HW_ERR_SYSTEM, "process %d traces it already; end that debugger first",
                       status->tracer);
    char path[64];
    struct stat owner;
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    if (geteuid() != 0 && stat(path, &owner) == 0 && owner.st_uid != geteuid())
        return hw_fail(HW_ERR_SYSTEM, "it belongs to another user, or has made itself undumpable; "
                                      "record as that user, or as root");
    long scope = hw_kernel_setting("/proc/sys/kernel/yama/ptrace_scope", 0);
    if (scope > (status->parent == getpid()) && (geteuid() != 0 || scope > 2))
        return hw_fail(HW_ERR_SYSTEM,
                       "kernel.yama.ptrace_scope is %ld; `sudo sysctl kernel.yama.ptrace_scope=0` "
                       "allows any process of yours, and 1 a command that the recorder starts",
                       scope);
    return hw_fail(HW_ERR_SYSTEM,
                   "a seccomp filter or a security module forbids ptrace or "
                   "process_vm_readv; start a container with `--cap-add SYS_PTRACE`");
}

hw_error *hw_hold_check(pid_t pid)
{
    struct hw_thread_status status;
    if (!hw_thread_status(pid, &status))
        return hw_fail(HW_ERR_SYSTEM, "there is no process %d; `pgrep NAME` gives a program's id",
                       pid);
    if (status.state == 'Z') // its main thread has ended; the others are tried as they tick
        return NULL;
    pthread_t thread;
    void *refusal;
    if ((errno = pthread_create(&thread, NULL, try_attaching, &pid)))
        return hw_fail_errno("cannot start a thread");
    pthread_join(thread, &refusal);
    return refusal
               ? hw_error_within(explain_refusal(pid, &status), "cannot attach to process %d", pid)
               : NULL;
}
