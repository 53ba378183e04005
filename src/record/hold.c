#include "record/hold.h"

#include "record/reexec.h"
#include "record/ticker.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum {
    PATIENCE = 2000000,      // nanoseconds between looks at a thread that has not stopped yet
    MOST_LOOKS = 500,        // at one that waits for a CPU or a disk
    LOOKS_IN_SYSCALL = 10,   // at one that sleeps
    LONGEST_STAY = 20000000, // in the kernel, where the alarm interrupts it in vain
};

// Why a thread has stopped, if not for a signal.
enum {
    NOT_YET = 0,
    GONE = -1,
    AT_SYSCALL = SIGTRAP | 0x80,
    AT_EXEC = SIGTRAP | PTRACE_EVENT_EXEC << 8,
};

hw_error *hw_tracer_open(struct hw_tracer *tracer, const struct hw_emulation *emulation)
{
    *tracer = (struct hw_tracer){emulation, .alarm = -1};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = HW_PATIENCE_SIGNAL};
    event._sigev_un._tid = gettid();
    if (pipe2(tracer->lifeline, O_CLOEXEC) != 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &tracer->patience) != 0)
        return hw_fail_errno("cannot create a pipe and a timer");
    HW_EACH_OF (end, tracer->lifeline, 2) {
        fcntl(*end, F_SETSIG, SIGCONT);
        fcntl(*end, F_SETFL, O_ASYNC);
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, HW_PATIENCE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    return NULL;
}

void hw_tracer_close(struct hw_tracer *tracer)
{
    timer_delete(tracer->patience);
    HW_EACH_OF (end, tracer->lifeline, 2)
        close(*end);
}

static void set_patience(struct hw_tracer *tracer, long interval)
{
    timer_settime(tracer->patience, 0, &(struct itimerspec){{0, interval}, {0, interval}}, NULL);
}

// To thread `tid`, or for 0 to nobody.
static void tie_lifeline(const struct hw_tracer *tracer, pid_t tid)
{
    HW_EACH_OF (end, tracer->lifeline, 2)
        fcntl(*end, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid});
}

// The signals that the kernel would drop if the thread were not traced.
static uint64_t dropped_signals(const struct hw_thread_status *status)
{
    uint64_t by_default = hw_signal_bit(SIGCHLD) | hw_signal_bit(SIGCONT) | hw_signal_bit(SIGURG) |
                          hw_signal_bit(SIGWINCH);
    return status->ignored | (by_default & ~status->caught);
}

// A C library's handlers for its own signals return at once from one that it has not sent. SIGSTOP
// would discard a SIGCONT that is pending.
static int choose_signal(const struct hw_thread_status *status)
{
    uint64_t harmless = (status->ignored | status->caught) & ~status->blocked;
    for (int number = HW_FIRST_LIBC_SIGNAL; number <= HW_SECOND_LIBC_SIGNAL; number++)
        if (harmless & hw_signal_bit(number))
            return number;
    return status->pending & hw_signal_bit(SIGCONT) ? 0 : SIGSTOP;
}

// Whether a handler is about to run, or may just have returned to `call`. If that has begun before
// the hold, the only sign is that signals have been unblocked.
static bool is_beside_handler(const struct hw_tracer *tracer, uint64_t call)
{
    const struct hw_thread_status *before = &tracer->status;
    struct hw_thread_status now;
    uint64_t mask;
    return call == tracer->handled_call || !hw_thread_status(tracer->tid, &now) ||
           now.pending & ~now.blocked & now.caught ||
           ptrace(PTRACE_GETSIGMASK, tracer->tid, sizeof mask, &mask) != 0 ||
           (before->blocked & before->caught && before->blocked & ~mask);
}

// The system call that the signal has cut short, if any, starts again.
static void drop_signal(struct hw_tracer *tracer)
{
    const struct hw_emulation *emulation = tracer->emulation;
    uint64_t call = emulation->interrupted_call ? emulation->interrupted_call(tracer->tid) : 0;
    if (!call || !is_beside_handler(tracer, call))
        emulation->restart_syscall(tracer->tid);
    tracer->owed_signal = 0;
}

// Unless only the tracing has kept the signal from being dropped.
static void owe_signal(struct hw_tracer *tracer, int number)
{
    struct hw_thread_status status;
    tracer->owed_signal = number;
    if (hw_thread_status(tracer->tid, &status) && dropped_signals(&status) & hw_signal_bit(number))
        drop_signal(tracer);
    else if (tracer->emulation->interrupted_call)
        tracer->handled_call =
            tracer->emulation->interrupted_call(tracer->tid) ?: tracer->handled_call;
}

static void resume(struct hw_tracer *tracer, enum __ptrace_request how)
{
    if (ptrace(how, tracer->tid, NULL, (long)tracer->owed_signal) == 0 && how == PTRACE_DETACH)
        tracer->is_attached = false;
    tracer->is_stopped = false;
    tracer->owed_signal = 0;
}

// Waits until the next look is due. WNOWAIT leaves an exit status for the real parent, and keeps a
// signal from being lost if the recorder is killed while the thread is stopped for it.
static int next_stop(struct hw_tracer *tracer, int flags)
{
    siginfo_t stop = {0};
    if (waitid(P_ALL, 0, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL | __WNOTHREAD | flags) != 0)
        return errno == EINTR ? NOT_YET : GONE;
    if (stop.si_code != CLD_TRAPPED)
        return stop.si_pid ? GONE : NOT_YET;
    tracer->tid = stop.si_pid; // an exec gives a thread the id of its process
    tracer->is_stopped = true;
    if (stop.si_status < NSIG)
        owe_signal(tracer, stop.si_status);
    return stop.si_status;
}

static bool is_awake(pid_t tid)
{
    struct hw_thread_status status;
    return hw_thread_status(tid, &status) && strchr("RDt", status.state);
}

// Returns whether it has rung all the same.
static bool cancel_alarm(struct hw_tracer *tracer, int alarm_signal)
{
    struct hw_thread_status status;
    hw_fd_close(&tracer->alarm);
    return (hw_thread_status(tracer->tid, &status) && status.state != 'Z' &&
            status.pending & ~status.blocked & hw_signal_bit(alarm_signal)) ||
           next_stop(tracer, WNOHANG) > 0;
}

// Taking the report of the stop drops the signal, even if the tracer dies.
static bool claim_signal(struct hw_tracer *tracer, int alarm)
{
    siginfo_t cause;
    if (ptrace(PTRACE_GETSIGINFO, tracer->tid, NULL, &cause) != 0 || cause.si_code != POLL_HUP ||
        cause.si_fd != alarm)
        return false;
    waitid(P_PID, tracer->tid, &cause, WSTOPPED | WNOHANG | __WALL);
    drop_signal(tracer); // a raw mask may have delayed it
    return true;
}

// Under a tracer, the end of a child would cut a write short.
static bool may_wait_traced(const struct hw_tracer *tracer)
{
    return !(dropped_signals(&tracer->status) & hw_signal_bit(SIGCHLD)) ||
           !hw_has_children(tracer->tid);
}

struct wait {
    unsigned looks, looks_asleep; // the latter since the thread last ran
    uint64_t time;                // that it has run
};

// A server's thread sleeps between requests, and takes several of them to reach the alarm.
static bool is_worth_waiting(const struct hw_tracer *tracer, struct wait *wait)
{
    if (++wait->looks > MOST_LOOKS || tracer->alarm < 0)
        return false;
    uint64_t time = hw_event_time(tracer->alarm);
    if (time != wait->time)
        *wait = (struct wait){wait->looks, .time = time};
    return time <= LONGEST_STAY &&
           (is_awake(tracer->tid) ||
            (may_wait_traced(tracer) && ++wait->looks_asleep < LOOKS_IN_SYSCALL));
}

// An exec decides on privileges first, and may then take long to free the old memory.
static bool is_in_privileged_exec(const struct hw_tracer *tracer, const struct wait *wait)
{
    return wait->looks <= MOST_LOOKS && hw_lacks_privileges(tracer->status.process);
}

static bool await_alarm(struct hw_tracer *tracer, int alarm_signal)
{
    struct wait wait = {0};
    for (int alarm = tracer->alarm;;) {
        int stop = next_stop(tracer, 0);
        if (stop == AT_EXEC) {
            hw_fd_close(&tracer->alarm);
            set_patience(tracer, 0);
            hw_reexec_if_privileged(tracer->emulation, tracer->tid);
        }
        if (stop == GONE || stop >= NSIG) // job control is the other cause
            return false;
        if (stop == alarm_signal && claim_signal(tracer, alarm))
            return true;
        if (stop != NOT_YET)
            resume(tracer, PTRACE_CONT);
        else if (!is_worth_waiting(tracer, &wait) && !cancel_alarm(tracer, alarm_signal) &&
                 !is_in_privileged_exec(tracer, &wait))
            return false;
    }
}

// A dying process releases its highest descriptors first, and the alarm must go before the
// lifeline.
static bool set_alarm(struct hw_tracer *tracer, int alarm_signal, uint64_t delay)
{
    if (alarm_signal == SIGSTOP)
        tie_lifeline(tracer, tracer->tid);
    int least_fd = HW_MAX(tracer->lifeline[0], tracer->lifeline[1]);
    tracer->alarm = hw_alarm_open(tracer->tid, alarm_signal, delay, least_fd);
    return tracer->alarm >= 0;
}

// At its exit, a process under LeakSanitizer attaches to all of its own threads. It has reserved
// terabytes for its heap, at one of two addresses. On AArch64, gcc's has no fixed one.
static bool checks_for_leaks(pid_t tid, const struct hw_thread_status *status)
{
    static const uint64_t heaps[] = {0x500000000000, 0x600000000000}, least_size = 1ULL << 41;
    if (status->size < least_size / 1024 || hw_environment_has(tid, "detect_leaks=0"))
        return false;
    HW_SCOPED(hw_mappings_free) struct hw_mappings mappings = {0};
    hw_error_free(hw_list_mappings(tid, &mappings));
    HW_EACH (mapping, &mappings.list)
        if (mapping->start == heaps[0] || mapping->start == heaps[1] ||
            strstr(mapping->path, "/libasan.so"))
            return true;
    return false;
}

enum hw_miss hw_hold(struct hw_tracer *tracer, pid_t tid, uint64_t delay)
{
    int alarm_signal = hw_thread_status(tid, &tracer->status) ? choose_signal(&tracer->status) : 0;
    if (!alarm_signal)
        return HW_MISS_IDLE;
    if (checks_for_leaks(tid, &tracer->status))
        return HW_MISS_LEAK_CHECK;
    if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) != 0)
        return errno == EPERM && is_awake(tid) ? HW_MISS_REFUSED : HW_MISS_IDLE;
    tracer->is_attached = true;
    tracer->tid = tid;
    tracer->handled_call = 0;
    set_patience(tracer, PATIENCE);
    // Without an alarm there may still be an exec to see to.
    bool is_refused = !set_alarm(tracer, alarm_signal, delay) && errno != ESRCH;
    bool is_held = await_alarm(tracer, alarm_signal);
    if (alarm_signal == SIGSTOP)
        tie_lifeline(tracer, 0);
    return is_held ? HW_MISS_NONE : is_refused ? HW_MISS_REFUSED : HW_MISS_IDLE;
}

// These calls, or the threads and processes that they start, may mind a tracer.
static bool must_run_untraced(uint64_t number)
{
    static const uint64_t numbers[] = {
        SYS_execve, SYS_execveat, SYS_exit,  SYS_exit_group,
        SYS_ptrace, SYS_prctl,    SYS_clone, SYS_clone3,
#ifdef SYS_fork
        SYS_fork,   SYS_vfork,
#endif
    };
    HW_EACH_OF (untraced, numbers, HW_COUNT(numbers))
        if (number == *untraced)
            return true;
    return false;
}

// Only the calls above may be left at their entry: detaching makes a signal seem pending.
bool hw_hold_after_syscall(struct hw_tracer *tracer, uint64_t pc)
{
    enum { LAST_RESTART = -516, FIRST_RESTART = -512 }; // the kernel's own error numbers
    if (!may_wait_traced(tracer))
        return false;
    for (unsigned looks = 0; looks < LOOKS_IN_SYSCALL;) {
        if (tracer->is_stopped)
            resume(tracer, PTRACE_SYSCALL);
        int stop = next_stop(tracer, 0);
        struct __ptrace_syscall_info call;
        if (stop == NOT_YET)
            looks++;
        else if (stop != AT_SYSCALL ||
                 ptrace(PTRACE_GET_SYSCALL_INFO, tracer->tid, sizeof call, &call) < 0 ||
                 (call.op == PTRACE_SYSCALL_INFO_ENTRY && must_run_untraced(call.entry.nr)))
            return false;
        else if (call.op == PTRACE_SYSCALL_INFO_EXIT && call.exit.rval != -EINTR &&
                 (call.exit.rval < LAST_RESTART || call.exit.rval > FIRST_RESTART))
            return call.instruction_pointer == pc;
    }
    return false;
}

void hw_release(struct hw_tracer *tracer)
{
    if (tracer->is_stopped)
        resume(tracer, PTRACE_DETACH);
    hw_fd_close(&tracer->alarm);
    set_patience(tracer, 0);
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

// Reading memory takes the same permission as attaching, and leaves no trace.
hw_error *hw_hold_check(pid_t pid)
{
    struct hw_thread_status status;
    if (!hw_thread_status(pid, &status))
        return hw_fail(HW_ERR_SYSTEM, "there is no process %d; `pgrep NAME` gives a program's id",
                       pid);
    if (status.process != pid)
        return hw_fail(HW_ERR_SYSTEM, "%d is a thread; name its process, %d", pid, status.process);
    if (status.state == 'Z') // its main thread has ended; the others are tried as they tick
        return NULL;
    char byte;
    process_vm_readv(pid, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0);
    bool is_allowed = errno == EFAULT && ptrace(PTRACE_CONT, pid, NULL, NULL) && errno == ESRCH;
    if (is_allowed && !status.tracer)
        return NULL;
    return hw_error_within(explain_refusal(pid, &status), "cannot attach to process %d", pid);
}
