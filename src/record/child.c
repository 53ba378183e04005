#include "record/child.h"

#include "record/hold.h"
#include "record/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { WATCH_MILLISECONDS = 50 };
enum { WATCH_STOP = 0 }; // a question to the witness that is not a signal's number

static bool send_number(int socket, int number)
{
    return send(socket, &number, sizeof number, MSG_NOSIGNAL) == sizeof number;
}

static bool receive_number(int socket, int *number)
{
    return TEMP_FAILURE_RETRY(recv(socket, number, sizeof *number, 0)) == sizeof *number;
}

// Both processes return with their own end of a socket in `*socket`.
static hw_error *fork_connected(pid_t *pid, int *socket)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return hw_fail_errno("cannot create a socket");
    pid_t forked = fork();
    hw_error *error = forked < 0 ? hw_fail_errno("cannot start a process") : NULL;
    *pid = HW_MAX(forked, 0);
    *socket = ends[forked == 0];
    close(ends[forked != 0]);
    return error;
}

// Gives hw_hold() a signal that is harmless in all of the command's processes, whatever they block.
// glibc's posix_spawn() leaves a child in the same state; its sigaction() refuses this signal.
static void ignore_libc_signal(void)
{
    const struct {
        void (*handler)(int);
        uint64_t flags, restorer, mask;
    } action = {SIG_IGN};
    syscall(SYS_rt_sigaction, HW_FIRST_LIBC_SIGNAL, &action, NULL, sizeof action.mask);
}

static _Noreturn void be_command(int gate, const struct hw_record_options *options,
                                 const sigset_t *mask)
{
    int go;
    if (receive_number(gate, &go)) {
        ignore_libc_signal();
        sigprocmask(SIG_SETMASK, mask, NULL);
        for (int fd = 0; options->streams && fd <= STDERR_FILENO; fd++)
            dup2(options->streams[fd], fd);
        execvp(options->command[0], (char *const *)options->command);
        send_number(gate, errno);
    }
    _exit(127);
}

static bool is_stopped(pid_t pid)
{
    struct hw_thread_status status;
    return hw_thread_status(pid, &status) && status.state == 'T';
}

// A stopped recorder cannot see that the command alone has been continued, so the witness does.
static void watch_stop(int hearing, pid_t recorder, pid_t command)
{
    while (poll(&(struct pollfd){hearing, POLLIN}, 1, WATCH_MILLISECONDS) == 0)
        if (is_stopped(recorder) && !is_stopped(command))
            sigqueue(recorder, SIGCONT, (union sigval){0});
}

static _Noreturn void be_witness(int hearing, pid_t recorder, pid_t command)
{
    prctl(PR_SET_NAME, "signal-witness"); // what is sent to us by name must be passed on
    dup2(hearing, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (int question; receive_number(STDIN_FILENO, &question);) {
        sigset_t asked;
        sigemptyset(&asked);
        if (question == WATCH_STOP) {
            watch_stop(STDIN_FILENO, recorder, command);
        } else {
            sigaddset(&asked, question);
            send_number(STDIN_FILENO, sigtimedwait(&asked, NULL, &(struct timespec){0}) > 0);
        }
    }
    _exit(0);
}

hw_error *hw_child_create(struct hw_child *child, const struct hw_record_options *options,
                          const sigset_t *mask)
{
    *child = (struct hw_child){options, .gate = -1, .hearing = -1};
    pid_t recorder = getpid();
    // Yama may let a user trace only descendants, which a daemon ceases to be.
    child->adopts = geteuid() != 0 && hw_kernel_setting("/proc/sys/kernel/yama/ptrace_scope", 0) &&
                    prctl(PR_SET_CHILD_SUBREAPER, true) == 0;
    HW_TRY(fork_connected(&child->pid, &child->gate));
    if (!child->pid)
        be_command(child->gate, options, mask);
    HW_TRY(fork_connected(&child->witness, &child->hearing));
    if (!child->witness)
        be_witness(child->hearing, recorder, child->pid);
    return NULL;
}

static void give_up_standard_streams(void)
{
    HW_SCOPED(hw_fd_close) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
        if (fcntl(fd, F_GETFD) == 0) // else it came closed, and is now one of our own
            dup2(null, fd);
}

hw_error *hw_child_start(struct hw_child *child, int *exec_errno)
{
    bool failed = send_number(child->gate, 1) && receive_number(child->gate, exec_errno);
    hw_fd_close(&child->gate);
    if (!failed) {
        if (!child->options->streams)
            give_up_standard_streams();
        return NULL;
    }
    const char *name = child->options->command[0], *fix = "";
    if (*exec_errno == ENOENT)
        fix = strchr(name, '/') ? "; check the path, and the interpreter that it names"
                                : "; it is not in PATH: give its path, as in ./program";
    else if (*exec_errno == EACCES)
        fix = "; it must be a file that you may execute";
    return hw_fail(HW_ERR_SYSTEM, "cannot run %s: %s%s", name, strerror(*exec_errno), fix);
}

// The kernel signals a group's newer members first, so the witness has its copy by now.
void hw_child_relay(const struct hw_child *child, int signal_number, pid_t sender)
{
    int witnessed = false;
    if (send_number(child->hearing, signal_number))
        receive_number(child->hearing, &witnessed);
    bool has_it = witnessed && getpgid(child->pid) == getpgrp();
    if (signal_number == SIGCONT && is_stopped(child->pid)) // the witness's copy was an old one
        has_it = false;
    bool is_for_us = sender == child->pid || sender == child->witness || sender == getpid();
    if (!has_it && !is_for_us)
        kill(child->pid, signal_number);
}

int hw_child_stop_signal(const struct hw_child *child)
{
    siginfo_t stop = {0};
    waitid(P_PID, child->pid, &stop, WSTOPPED | WNOHANG | WNOWAIT);
    return stop.si_code == CLD_STOPPED ? stop.si_status : 0;
}

void hw_child_stop_along(const struct hw_child *child, int signal_number)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, signal_number);
    send_number(child->hearing, WATCH_STOP);
    raise(signal_number);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
}

static int reap(pid_t *pid)
{
    int status = 0;
    if (*pid)
        TEMP_FAILURE_RETRY(waitpid(*pid, &status, 0));
    *pid = 0;
    return status;
}

void hw_child_reap_orphans(const struct hw_child *child)
{
    for (siginfo_t end = {0}; child->adopts; end.si_pid = 0) {
        waitid(P_ALL, 0, &end, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD);
        if (!end.si_pid || end.si_pid == child->pid || end.si_pid == child->witness ||
            waitpid(end.si_pid, NULL, WNOHANG) <= 0)
            return;
    }
}

int hw_child_wait(struct hw_child *child)
{
    return reap(&child->pid);
}

void hw_child_close(struct hw_child *child)
{
    if (!child->options)
        return;
    if (child->adopts)
        prctl(PR_SET_CHILD_SUBREAPER, false);
    hw_fd_close(&child->gate);
    hw_fd_close(&child->hearing);
    if (child->witness)
        kill(child->witness, SIGKILL);
    reap(&child->witness);
    reap(&child->pid);
}
