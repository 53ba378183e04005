// The recorder's main thread: it passes on the kernel's reports and takes signals, until the
// targets end.
#include "record/record.h"

#include "base/remedy.h"
#include "record/child.h"
#include "record/hold.h"
#include "record/samplers.h"
#include "record/targets.h"

#include <errno.h>
#include <math.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    SECOND = 1000000000,
    MILLISECOND = 1000000,
    LONGEST_NAP = 50 * MILLISECOND, // between looks at whether the command has stopped
    SCAN_INTERVAL = SECOND / 10,    // between looks at which targets there are, and what they use
    PER_EVENT = MILLISECOND / 10,   // more, since each look reads them all
    GRACE = SECOND / 4, // for what a command leaves behind to end, before it is called a daemon
    ROUND = SECOND / 2, // far longer than any record takes to reach the writer
};

// The process's signal state as the caller had it.
struct signals {
    int fd;
    sigset_t mask;
    struct sigaction child_action, patience_action;
};

struct session {
    const struct hw_record_options *options;
    struct signals signals;
    struct rlimit descriptor_limit; // the caller's
    struct hw_child child;
    struct hw_targets targets;
    struct hw_writer *writer;
    struct hw_samplers *samplers;
    int command; // a pidfd, which polls as readable when the command has ended
    uint64_t round_start, last_scan;
    bool is_interrupted; // by a signal that asks for the end
    bool has_had_targets, is_over;
};

static void block_signals(struct signals *signals)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &signals->mask);
    sigaction(SIGCHLD, NULL, &signals->child_action);
    sigaction(HW_PATIENCE_SIGNAL, NULL, &signals->patience_action);
}

static void do_nothing(int signal_number)
{
    (void)signal_number;
}

// A command gets every signal; a recording of a running process only listens for its own end.
static hw_error *listen_for_signals(struct signals *signals, bool for_command)
{
    sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDSTOP}, NULL); // not for each hold
    sigaction(HW_PATIENCE_SIGNAL, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    sigset_t heard;
    (for_command ? sigfillset : sigemptyset)(&heard);
    sigaddset(&heard, SIGINT);
    sigaddset(&heard, SIGTERM);
    sigaddset(&heard, SIGHUP);
    sigdelset(&heard, SIGCHLD);
    signals->fd = signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK);
    return signals->fd < 0 ? hw_fail_errno("cannot listen for signals") : NULL;
}

// Signals that came too late for the program are dropped: its exit status is what counts.
static void restore_signals(struct signals *signals)
{
    for (struct signalfd_siginfo late; read(signals->fd, &late, sizeof late) > 0;)
        continue;
    hw_fd_close(&signals->fd);
    sigaction(SIGCHLD, &signals->child_action, NULL);
    sigaction(HW_PATIENCE_SIGNAL, &signals->patience_action, NULL);
    sigprocmask(SIG_SETMASK, &signals->mask, NULL);
}

static void end_session(struct session *session)
{
    hw_samplers_free(session->samplers);
    hw_targets_free(&session->targets);
    hw_writer_close(session->writer);
    hw_child_close(&session->child);
    hw_fd_close(&session->command);
    setrlimit(RLIMIT_NOFILE, &session->descriptor_limit);
    restore_signals(&session->signals);
}

static void on_tick(void *context, pid_t pid, pid_t tid)
{
    struct session *session = context;
    if (!session->is_over)
        hw_samplers_request(session->samplers, pid, tid);
}

static hw_error *follow_command(struct session *session)
{
    pid_t pid = session->child.pid;
    HW_TRY(hw_hold_check(pid));
    session->command = (int)syscall(SYS_pidfd_open, pid, 0);
    if (session->command < 0)
        return hw_fail_errno("cannot watch the command, which takes Linux 5.3 or later");
    return hw_ticker_follow(&session->targets.ticker, pid, true, NULL);
}

static hw_error *prepare(struct session *session, const struct hw_emulation *emulation,
                         const struct hw_env *env)
{
    const struct hw_record_options *options = session->options;
    uint64_t period = hw_tick_period(options);
    if (options->command)
        HW_TRY(hw_child_create(&session->child, options, &session->signals.mask));
    HW_TRY(listen_for_signals(&session->signals, options->command));
    // Each thread of a running process needs a descriptor for each CPU.
    rlim_t most = session->descriptor_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    HW_EACH_OF (pid, options->pids, options->pid_count)
        HW_TRY(hw_hold_check((pid_t)*pid));
    HW_TRY(hw_writer_open(options->output, emulation->machine, period, !options->is_uncompressed,
                          &session->writer));
    session->targets = (struct hw_targets){session->writer, on_tick, session};
    HW_TRY(hw_ticker_open(&session->targets.ticker, period));
    // A sampler spends part of its time waiting for a thread to get a CPU.
    HW_TRY(hw_samplers_start(2 * hw_thread_count(env), emulation, options, session->writer,
                             &session->samplers));
    return options->command ? follow_command(session)
                            : hw_targets_follow(&session->targets, options);
}

static void take_signals(struct session *session)
{
    for (struct signalfd_siginfo info; read(session->signals.fd, &info, sizeof info) > 0;) {
        int number = (int)info.ssi_signo;
        session->is_interrupted |= number == SIGINT || number == SIGTERM || number == SIGHUP;
        if (session->child.pid)
            hw_child_relay(&session->child, number, (pid_t)info.ssi_pid);
    }
}

static void follow_job_control(struct session *session)
{
    int stop_signal = session->child.pid ? hw_child_stop_signal(&session->child) : 0;
    if (stop_signal) {
        hw_samplers_wait(session->samplers);
        hw_child_stop_along(&session->child, stop_signal);
        take_signals(session);
    }
}

static bool is_due(uint64_t *last, uint64_t interval)
{
    uint64_t now = hw_time(CLOCK_MONOTONIC);
    bool has_passed = now - *last >= interval;
    if (has_passed)
        *last = now;
    return has_passed;
}

// An empty cgroup may be about to get its first process.
static hw_error *look_for_targets(struct session *session, bool *has_any)
{
    const struct hw_record_options cgroups = {.cgroups = session->options->cgroups};
    HW_TRY(hw_targets_follow(&session->targets, &cgroups));
    *has_any = hw_ticker_prune(&session->targets.ticker);
    hw_samplers_note_time(session->samplers, hw_ticker_cpu_time(&session->targets.ticker));
    session->has_had_targets |= *has_any || session->targets.foreign_count;
    *has_any |= cgroups.cgroups && !session->has_had_targets;
    return NULL;
}

// Records until the command ends. Without one: until the targets have ended, a signal asks for the
// end, or `duration` has passed, if that is not 0.
static hw_error *watch(struct session *session, uint64_t duration, bool *has_targets)
{
    enum { COMMAND, SIGNALS };
    HW_SCOPED(hw_vec_free) HW_VEC(struct pollfd) polled = {0};
    HW_TRY(hw_vec_push(&polled, {session->command, POLLIN}));
    HW_TRY(hw_vec_push(&polled, {session->signals.fd, POLLIN}));
    HW_EACH (ring, &session->targets.ticker.rings)
        HW_TRY(hw_vec_push(&polled, {ring->fd, POLLIN}));
    uint64_t end = duration ? hw_time(CLOCK_MONOTONIC) + duration : UINT64_MAX;
    HW_TRY(look_for_targets(session, has_targets));
    for (uint64_t now; (now = hw_time(CLOCK_MONOTONIC)) < end && !polled.at[COMMAND].revents;) {
        if (!session->child.pid && (session->is_interrupted || !*has_targets))
            break;
        struct timespec nap = {0, (long)HW_MIN(end - now, LONGEST_NAP)};
        if (ppoll(polled.at, polled.count, &nap, NULL) < 0 && errno != EINTR)
            return hw_fail_errno("cannot wait for events");
        HW_TRY(hw_targets_update(&session->targets));
        uint64_t scan_interval = SCAN_INTERVAL + session->targets.ticker.events.count * PER_EVENT;
        if (is_due(&session->last_scan, scan_interval))
            HW_TRY(look_for_targets(session, has_targets));
        if (is_due(&session->round_start, ROUND))
            hw_writer_end_round(session->writer);
        if (!hw_writer_flush(session->writer))
            session->is_over = session->is_interrupted = true;
        if (polled.at[SIGNALS].revents)
            take_signals(session);
        follow_job_control(session);
        hw_child_reap_orphans(&session->child);
    }
    return NULL;
}

static hw_error *watch_command(struct session *session, const struct hw_env *env,
                               struct hw_record_outcome *outcome)
{
    bool has_targets;
    HW_TRY(hw_child_start(&session->child, &outcome->exec_errno));
    HW_TRY(watch(session, 0, &has_targets));
    hw_samplers_wait(session->samplers);
    outcome->wait_status = hw_child_wait(&session->child);
    hw_fd_close(&session->command);
    if (session->options->ignores_daemons || WIFSIGNALED(outcome->wait_status))
        return NULL;
    HW_TRY(watch(session, GRACE, &has_targets));
    if (!has_targets || session->is_interrupted)
        return NULL;
    hw_warn(env, "the command has left a daemon or other children running; recording goes on until "
                 "they end, or until Ctrl-C or SIGTERM");
    hw_hint(env, HW_REMEDY_NO_DAEMONS);
    return watch(session, 0, &has_targets);
}

static bool warn_of_misses(const struct hw_record_tally *counts, const struct hw_env *env)
{
    static const char *const reasons[HW_MISS_COUNT] = {
        [HW_MISS_REFUSED] =
            "may not be traced: they have a debugger or have changed their user, or "
            "kernel.yama.ptrace_scope forbids it",
        [HW_MISS_LEAK_CHECK] = "run under LeakSanitizer, which fails if it meets a tracer; set "
                               "ASAN_OPTIONS=detect_leaks=0",
        [HW_MISS_FOREIGN] = "run 32-bit code; build the program for 64 bits",
    };
    uint64_t ticks = 0;
    bool has_warned = false;
    for (unsigned i = 0; i < HW_HALT_COUNT; i++)
        ticks += counts->bursts[i];
    for (unsigned i = 0; i < HW_MISS_COUNT; i++)
        ticks += counts->misses[i];
    // A few are normal: a thread that is just ending.
    for (unsigned i = 0; i < HW_MISS_COUNT; i++)
        if (reasons[i] && counts->misses[i] > 2 + ticks / 20) {
            hw_warn(env, "%.0f%% of the CPU time is not recorded, in threads that %s",
                    hw_percent(counts->misses[i], ticks), reasons[i]);
            has_warned = true;
        }
    return has_warned;
}

hw_error *hw_record(const struct hw_record_options *options, const struct hw_env *env,
                    struct hw_record_outcome *outcome)
{
    *outcome = (struct hw_record_outcome){0};
    const struct hw_emulation *emulation = hw_host_emulation();
    if (!emulation)
        return hw_fail(HW_ERR_UNSUPPORTED, "only an x86-64 or AArch64 CPU can record");
    HW_SCOPED(end_session)
    struct session session = {.options = options, .signals.fd = -1, .command = -1};
    getrlimit(RLIMIT_NOFILE, &session.descriptor_limit);
    block_signals(&session.signals);
    HW_TRY(prepare(&session, emulation, env));
    HW_TRY(options->command
               ? watch_command(&session, env, outcome)
               : watch(&session, (uint64_t)ceil(options->duration * SECOND), &(bool){false}));
    session.is_over = true;
    HW_TRY(hw_samplers_finish(session.samplers, &outcome->counts));
    HW_TRY(hw_targets_update(&session.targets));
    outcome->has_gaps = hw_targets_warn_of_gaps(&session.targets, env);
    outcome->has_gaps |= warn_of_misses(&outcome->counts, env);
    hw_writer_end_round(session.writer); // a file with no records would look unfinished
    return hw_writer_commit(session.writer);
}
