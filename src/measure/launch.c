#include "measure/launch.h"

#include "base/map.h"
#include "overlay/mount.h"
#include "record/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SETTLE_MILLISECONDS = 50 };
static const double SECONDS_TO_END = 0.2, SECONDS_TO_OBEY = 5; // for what is left running

double hw_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

hw_error *hw_interrupts_hold(struct hw_interrupts *interrupts)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};
    sigset_t held;
    sigemptyset(&held);
    HW_EACH_OF (number, endings, HW_COUNT(endings)) {
        struct sigaction action;
        if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN) // as by nohup
            sigaddset(&held, *number);
    }
    // Above the standard streams, so that 0 can mean that nothing is held.
    HW_SCOPED(hw_fd_close) int fd = signalfd(-1, &held, SFD_CLOEXEC);
    interrupts->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (interrupts->fd < 0)
        return hw_fail_errno("cannot watch for signals");
    sigprocmask(SIG_BLOCK, &held, &interrupts->before);
    return NULL;
}

hw_error *hw_interrupts_check(const struct hw_interrupts *interrupts)
{
    bool has_come = poll(&(struct pollfd){interrupts->fd, POLLIN}, 1, 0) > 0;
    return has_come ? hw_fail(HW_ERR_SYSTEM, "interrupted") : NULL;
}

void hw_interrupts_release(struct hw_interrupts *interrupts)
{
    if (interrupts->fd <= 0)
        return;
    hw_fd_close(&interrupts->fd);
    sigprocmask(SIG_SETMASK, &interrupts->before, NULL);
}

struct hw_timed_run *hw_timed_run_new(void)
{
    void *run = mmap(NULL, sizeof(struct hw_timed_run), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return run == MAP_FAILED ? NULL : run;
}

void hw_timed_run_free(struct hw_timed_run *run)
{
    if (run)
        munmap(run, sizeof *run);
}

enum { OUT, ERR, CHILDREN, PARENT, WATCHED };

// The keeper's descriptors and memory go when it exits.
struct keeper {
    XXH3_state_t hashes[2];
    struct pollfd watched[WATCHED];
    struct hw_timed_run *run;
    pid_t command; // 0 once it has ended
    double started;
    bool has_children;
};

static void take_output(struct keeper *keeper, int stream)
{
    struct hw_printed *printed = stream == OUT ? &keeper->run->out : &keeper->run->err;
    const size_t quarter = sizeof printed->tail / 4;
    if (printed->size >= 3 * quarter) {
        memmove(printed->tail, printed->tail + printed->size - quarter, quarter);
        printed->size = quarter;
    }
    char *room = printed->tail + printed->size;
    ssize_t got = read(keeper->watched[stream].fd, room, quarter);
    if (got <= 0) {
        hw_fd_close(&keeper->watched[stream].fd);
        return;
    }
    XXH3_64bits_update(&keeper->hashes[stream], room, (size_t)got);
    printed->size += (size_t)got;
}

static void reap(struct keeper *keeper)
{
    struct signalfd_siginfo notice;
    if (read(keeper->watched[CHILDREN].fd, &notice, sizeof notice) < 0)
        return;
    int status;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended == keeper->command) {
            keeper->run->seconds = hw_seconds() - keeper->started;
            keeper->run->wait_status = status;
            keeper->command = 0;
        }
    }
    keeper->has_children = ended == 0;
}

// False if nothing has happened within the time.
static bool attend(struct keeper *keeper, int milliseconds)
{
    if (poll(keeper->watched, WATCHED, milliseconds) <= 0)
        return false;
    if (keeper->watched[CHILDREN].revents)
        reap(keeper);
    for (int stream = OUT; stream <= ERR; stream++)
        if (keeper->watched[stream].revents)
            take_output(keeper, stream);
    if (keeper->watched[PARENT].revents)
        keeper->watched[PARENT].fd = -1;
    return true;
}

// Each child is asked once. Its own children become ours when it has ended.
static void signal_children(struct hw_map *asked, bool insists)
{
    DIR *all = opendir("/proc");
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct hw_thread_status status;
        if (!pid || !hw_thread_status(pid, &status) || status.parent != getpid())
            continue;
        if (insists || hw_map_get(asked, pid) == HW_NONE)
            kill(pid, insists ? SIGKILL : SIGTERM);
        hw_error_free(hw_map_set(asked, pid, 0));
    }
    if (all)
        closedir(all);
}

static void end_leftovers(struct keeper *keeper)
{
    HW_SCOPED(hw_map_free) struct hw_map asked = {0};
    for (double since = hw_seconds(); keeper->has_children;) {
        double waited = hw_seconds() - since;
        if (waited > 2 * SECONDS_TO_OBEY)
            return; // it has become another user's
        if (waited > SECONDS_TO_END) {
            signal_children(&asked, waited > SECONDS_TO_OBEY);
            keeper->run->left_processes = true;
        }
        attend(keeper, SETTLE_MILLISECONDS);
    }
    while (attend(keeper, 0))
        continue;
}

static bool has_input_file(void)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

static hw_error *spawn(const char *const *command, const int streams[3], const sigset_t *mask,
                       pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    errno = posix_spawnp(pid, command[0], &actions, &attributes, (char *const *)command, environ);
    return errno ? hw_fail_errno("cannot run %s", command[0]) : NULL;
}

static void pass_on(hw_error *error, struct hw_timed_run *run)
{
    if (error)
        snprintf(run->failure, sizeof run->failure, "%s", error->message);
}

static hw_error *fork_runner(struct keeper *keeper, const struct hw_launch *launch,
                             const int streams[3], const sigset_t *mask)
{
    keeper->command = fork();
    if (keeper->command)
        return keeper->command < 0 ? hw_fail_errno("cannot start a process") : NULL;
    sigprocmask(SIG_SETMASK, mask, NULL);
    int status = 0;
    pass_on(launch->runner(launch->context, streams, &status), keeper->run);
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

static hw_error *start(struct keeper *keeper, const struct hw_launch *launch, const sigset_t *mask)
{
    int in = has_input_file() ? STDIN_FILENO : open("/dev/null", O_RDONLY | O_CLOEXEC);
    int out[2], err[2];
    if (pipe2(out, O_CLOEXEC) != 0 || pipe2(err, O_CLOEXEC) != 0)
        return hw_fail_errno("cannot create a pipe");
    keeper->watched[OUT] = (struct pollfd){out[0], POLLIN};
    keeper->watched[ERR] = (struct pollfd){err[0], POLLIN};
    const int streams[] = {in, out[1], err[1]};

    keeper->has_children = true;
    keeper->started = hw_seconds();
    HW_TRY(launch->runner ? fork_runner(keeper, launch, streams, mask)
                          : spawn(launch->command, streams, mask, &keeper->command));
    close(out[1]);
    close(err[1]);
    return NULL;
}

static void finish_printed(struct hw_printed *printed, const XXH3_state_t *hash)
{
    printed->hash = XXH3_64bits_digest(hash);
    HW_EACH_OF (c, printed->tail, printed->size)
        *c = *c ?: ' ';
    printed->tail[printed->size] = '\0';
}

static hw_error *keep(const struct hw_launch *launch, const sigset_t *mask, int parent,
                      struct hw_timed_run *run)
{
    signal(SIGCHLD, SIG_DFL);
    if (launch->overlay)
        HW_TRY(hw_overlay_mount(launch->overlay, launch->dir));
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    struct keeper keeper = {.run = run};
    keeper.watched[PARENT] = (struct pollfd){parent, POLLIN};
    keeper.watched[CHILDREN] = (struct pollfd){signalfd(-1, &children, SFD_CLOEXEC), POLLIN};
    if (keeper.watched[CHILDREN].fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return hw_fail_errno("cannot watch the processes of a command");
    XXH3_64bits_reset(&keeper.hashes[OUT]);
    XXH3_64bits_reset(&keeper.hashes[ERR]);

    HW_TRY(start(&keeper, launch, mask));
    while (keeper.command && keeper.watched[PARENT].fd >= 0)
        attend(&keeper, -1);
    end_leftovers(&keeper);

    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    run->user_seconds = (double)used.ru_utime.tv_sec + (double)used.ru_utime.tv_usec / 1e6;
    run->system_seconds = (double)used.ru_stime.tv_sec + (double)used.ru_stime.tv_usec / 1e6;
    finish_printed(&run->out, &keeper.hashes[OUT]);
    finish_printed(&run->err, &keeper.hashes[ERR]);
    return NULL;
}

hw_error *hw_launch(const struct hw_launch *launch, const struct hw_interrupts *interrupts,
                    struct hw_timed_run *run)
{
    run->out.size = run->err.size = 0;
    run->left_processes = run->is_finished = false;
    run->failure[0] = '\0';
    off_t input_at = has_input_file() ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;

    int line[2]; // each side sees it when the other closes its end
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) != 0)
        return hw_fail_errno("cannot create a socket");
    pid_t keeper = fork();
    if (keeper == 0) {
        close(line[0]);
        pass_on(keep(launch, &interrupts->before, line[1], run), run);
        run->is_finished = true;
        _exit(0);
    }
    hw_error *error = keeper < 0 ? hw_fail_errno("cannot start a process") : NULL;
    close(line[1]);
    struct pollfd watched[] = {{line[0], POLLIN}, {interrupts->fd, POLLIN}};
    TEMP_FAILURE_RETRY(poll(watched, HW_COUNT(watched), -1));
    close(line[0]);
    HW_TRY(error);
    TEMP_FAILURE_RETRY(waitpid(keeper, NULL, 0));

    if (input_at >= 0)
        lseek(STDIN_FILENO, input_at, SEEK_SET);
    HW_TRY(hw_interrupts_check(interrupts));
    if (!run->is_finished)
        return hw_fail(HW_ERR_SYSTEM, "the process that watched the command was killed");
    return *run->failure ? hw_fail(HW_ERR_SYSTEM, "%s", run->failure) : NULL;
}
