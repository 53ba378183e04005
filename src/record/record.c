// The recorder's main thread: it turns ticks into requests, files the kernel's other records, and
// takes signals, until the program ends.
#include "record/record.h"

#include "record/child.h"
#include "record/hold.h"
#include "record/mappings.h"
#include "record/proc.h"
#include "record/registers.h"
#include "record/samplers.h"
#include "record/ticker.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

enum {
    SECOND = 1000000000,
    MILLISECOND = 1000000,
    LONGEST_NAP = 50 * MILLISECOND, // between looks at whether the command has stopped
    ROUND = SECOND / 2,             // far longer than any record takes to reach the writer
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
    struct hw_child child;
    struct hw_ticker ticker;
    struct hw_writer *writer;
    struct hw_known_files files;
    struct hw_samplers *samplers;
    int process; // a pidfd, which polls as readable when the program has ended
    uint64_t lost_records, round_start;
    bool is_over;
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
    hw_ticker_close(&session->ticker);
    hw_writer_close(session->writer);
    hw_known_files_free(&session->files);
    hw_child_close(&session->child);
    hw_fd_close(&session->process);
    restore_signals(&session->signals);
}

// Each thread of a running process needs a descriptor for each CPU.
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

// The mappings are listed after the events are open, so that none falls between the two.
static hw_error *follow_running(struct session *session, pid_t pid)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec tids = {0};
    HW_TRY(hw_list_threads(pid, &tids));
    HW_EACH (tid, &tids)
        HW_TRY(hw_ticker_follow(&session->ticker, (pid_t)*tid, false));
    return hw_describe_process(session->writer, &session->files, pid, &tids, 0);
}

static hw_error *prepare(struct session *session, const struct hw_env *env)
{
    const struct hw_record_options *options = session->options;
    uint64_t period = hw_tick_period(options);
    if (options->command)
        HW_TRY(hw_child_create(&session->child, options->command, &session->signals.mask));
    pid_t pid = options->command ? session->child.pid : options->pid;
    HW_TRY(listen_for_signals(&session->signals, options->command));
    allow_many_descriptors();
    HW_TRY(hw_hold_check(pid));
    session->process = (int)syscall(SYS_pidfd_open, pid, 0);
    if (session->process < 0)
        return hw_fail_errno("cannot watch %d, which must be a process, on Linux 5.3 or later",
                             pid);
    HW_TRY(hw_writer_open(options->output, "x86_64", period, &session->writer));
    HW_TRY(hw_ticker_open(&session->ticker, period));
    // A sampler spends part of its time waiting for a thread to get a CPU.
    HW_TRY(
        hw_samplers_start(2 * hw_thread_count(env), options, session->writer, &session->samplers));
    return options->command ? hw_ticker_follow(&session->ticker, pid, true)
                            : follow_running(session, pid);
}

static hw_error *take_record(void *context, const struct perf_event_header *record)
{
    struct session *session = context;
    const struct hw_stamp *tick = (const void *)(record + 1);
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        if (!session->is_over)
            hw_samplers_request(session->samplers, (pid_t)tick->pid, (pid_t)tick->tid);
        break;
    case PERF_RECORD_LOST:
        session->lost_records += ((const uint64_t *)(record + 1))[1];
        break;
    case PERF_RECORD_MMAP2:
        return hw_describe_mapping(session->writer, &session->files, record);
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        hw_writer_add_record(session->writer, record);
        break;
    }
    return NULL;
}

static void take_signals(struct session *session)
{
    for (struct signalfd_siginfo info; read(session->signals.fd, &info, sizeof info) > 0;)
        if (session->child.pid)
            hw_child_relay(&session->child, (int)info.ssi_signo, (pid_t)info.ssi_pid);
        else
            session->is_over = true;
}

static void follow_job_control(struct session *session)
{
    int stop_signal = session->child.pid ? hw_child_stop_signal(&session->child) : 0;
    if (stop_signal) {
        hw_samplers_settle(session->samplers);
        hw_child_stop_along(&session->child, stop_signal);
        take_signals(session);
    }
}

static void end_round_if_due(struct session *session)
{
    uint64_t now = hw_monotonic_time();
    if (now - session->round_start < ROUND)
        return;
    hw_writer_end_round(session->writer);
    session->round_start = now;
}

static hw_error *watch(struct session *session)
{
    enum { PROCESS, SIGNALS };
    HW_SCOPED(hw_vec_free) HW_VEC(struct pollfd) polled = {0};
    HW_TRY(hw_vec_push(&polled, {session->process, POLLIN}));
    HW_TRY(hw_vec_push(&polled, {session->signals.fd, POLLIN}));
    HW_EACH (ring, &session->ticker.rings)
        HW_TRY(hw_vec_push(&polled, {ring->fd, POLLIN}));
    double duration = session->options->duration;
    uint64_t end = duration ? hw_monotonic_time() + (uint64_t)(duration * SECOND) : UINT64_MAX;
    for (uint64_t now; !session->is_over && (now = hw_monotonic_time()) < end;) {
        struct timespec nap = {0, (long)HW_MIN(end - now, LONGEST_NAP)};
        if (ppoll(polled.at, polled.count, &nap, NULL) < 0 && errno != EINTR)
            return hw_fail_errno("cannot wait for events");
        session->is_over = polled.at[PROCESS].revents;
        HW_TRY(hw_ticker_drain(&session->ticker, take_record, session));
        end_round_if_due(session);
        hw_writer_flush(session->writer);
        if (polled.at[SIGNALS].revents)
            take_signals(session);
        follow_job_control(session);
    }
    session->is_over = true;
    return NULL;
}

static void warn_of_gaps(const struct session *session, const struct hw_record_tally *counts,
                         const struct hw_env *env)
{
    static const char *const reasons[HW_MISS_COUNT] = {
        [HW_MISS_REFUSED] = "may not be traced: they have a debugger, have changed their user, or "
                            "have left the recorder's descendants under kernel.yama.ptrace_scope=1",
        [HW_MISS_MASKED] = "block or handle both SIGURG and SIGWINCH; let the recorder start "
                           "the program",
        [HW_MISS_FOREIGN] = "do not run x86-64 code; build the program for 64 bits",
    };
    uint64_t ticks = 0;
    for (unsigned i = 0; i < HW_HALT_COUNT; i++)
        ticks += counts->bursts[i];
    for (unsigned i = 0; i < HW_MISS_COUNT; i++)
        ticks += counts->misses[i];
    // A few are normal: a thread that is just ending, or inside pthread_create().
    for (unsigned i = 0; i < HW_MISS_COUNT; i++)
        if (reasons[i] && counts->misses[i] > 2 + ticks / 20)
            hw_warn(env, "%.0f%% of the CPU time is not recorded, in threads that %s",
                    hw_percent(counts->misses[i], ticks), reasons[i]);
    if (session->lost_records)
        hw_warn(env,
                "the kernel dropped %" PRIu64 " records while the recorder waited for a CPU; "
                "some mappings may be missing",
                session->lost_records);
}

hw_error *hw_record(const struct hw_record_options *options, const struct hw_env *env,
                    struct hw_record_outcome *outcome)
{
    *outcome = (struct hw_record_outcome){0};
    HW_TRY(hw_check_host());
    HW_SCOPED(end_session)
    struct session session = {.options = options, .signals.fd = -1, .process = -1};
    block_signals(&session.signals);
    HW_TRY(prepare(&session, env));
    if (options->command)
        HW_TRY(hw_child_start(&session.child, &outcome->exec_errno));
    HW_TRY(watch(&session));
    HW_TRY(hw_samplers_finish(session.samplers, &outcome->counts));
    HW_TRY(hw_ticker_drain(&session.ticker, take_record, &session));
    outcome->wait_status = hw_child_wait(&session.child);
    warn_of_gaps(&session, &outcome->counts, env);
    return hw_writer_commit(session.writer);
}
