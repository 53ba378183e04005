// Programs for `hotweld record` to run: the first argument names one. Each checks what it sees of
// the system, and fails if the recorder has shown through.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, strerror(errno));           \
            exit(70);                                                                              \
        }                                                                                          \
    } while (0)

static _Thread_local volatile unsigned sink;

// Functions whose calls show in a recording. Each has its own constant, so that none are merged.
#define MARKER(name)                                                                               \
    void name(void);                                                                               \
    __attribute__((noinline)) void name(void)                                                      \
    {                                                                                              \
        sink += __LINE__;                                                                          \
    }
MARKER(often)
MARKER(seldom)
MARKER(in_main)
MARKER(in_thread)
MARKER(in_masked_thread)
MARKER(in_child)
MARKER(in_orphan)
MARKER(in_handler)
MARKER(in_library)

static long cpu_microseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void repeat(void (*marker)(void), unsigned count)
{
    while (count--)
        marker();
}

static void compute(void (*marker)(void), long milliseconds)
{
    for (long end = cpu_microseconds() + 1000 * milliseconds; cpu_microseconds() < end;)
        repeat(marker, 100000);
}

static sigset_t all_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    return all;
}

static void block_all_signals(void)
{
    sigset_t all = all_signals();
    pthread_sigmask(SIG_BLOCK, &all, NULL);
}

static void three_to_one(void)
{
    for (unsigned i = 0; i < 3; i++)
        often();
    seldom();
}

static void ratio(char **args)
{
    (void)args;
    compute(three_to_one, 60);
}

static void *run_thread(void *masked)
{
    if (masked)
        block_all_signals();
    compute(masked ? in_masked_thread : in_thread, 100);
    return NULL;
}

static void threads(char **args)
{
    pthread_t plain, masked;
    pthread_create(&plain, NULL, run_thread, NULL);
    pthread_create(&masked, NULL, run_thread, args);
    compute(in_main, 100);
    pthread_join(plain, NULL);
    pthread_exit(NULL); // the process outlives its main thread
}

// The child runs the arguments as a command.
static void forks(char **args)
{
    int status;
    if (!fork()) {
        if (!fork()) {
            compute(in_orphan, 100);
            _exit(0);
        }
        compute(in_child, 100);
        CHECK(execv(args[0], args) == 0);
    }
    compute(in_main, 100);
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(wait(&status) < 0 && errno == ECHILD);
}

static void loads(char **args)
{
    void *library = dlopen(args[0], RTLD_NOW);
    CHECK(library);
    compute((void (*)(void))dlsym(library, "in_library"), 100);
    dlclose(library);
}

// Turns its calls of one marker into calls of another, in code that is read-only before and after.
static void patches(char **args)
{
    (void)args;
    compute(often, 30);
    unsigned char *code = (unsigned char *)often, *page = code - (size_t)code % 4096;
    int distance = (int)((unsigned char *)seldom - code);
    CHECK(mprotect(page, 8192, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
#ifdef __aarch64__
    memcpy(code, &(int){0x14000000 | (distance / 4 & 0x3ffffff)}, 4); // b
    __builtin___clear_cache(code, code + 4);
#else
    code[0] = 0xe9; // jmp
    memcpy(code + 1, &(int){distance - 5}, 4);
#endif
    CHECK(mprotect(page, 8192, PROT_READ | PROT_EXEC) == 0);
    compute(often, 30);
}

static volatile sig_atomic_t received;

static void on_numbered_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    if (info->si_code != SI_QUEUE || info->si_value.sival_int != received++)
        _exit(71);
    repeat(in_handler, 20000);
}

// Queued signals must each arrive once, in order and intact.
static void signals(char **args)
{
    enum { COUNT = 1500 };
    (void)args;
    sigaction(SIGRTMIN,
              &(struct sigaction){.sa_sigaction = on_numbered_signal, .sa_flags = SA_SIGINFO},
              NULL);
    for (int other = 1; other < SIGRTMIN; other++)
        if (other != SIGCHLD)
            signal(other, _exit);
    pid_t parent = getpid();
    if (!fork()) {
        for (int i = 0; i < COUNT; i++, usleep(20))
            while (sigqueue(parent, SIGRTMIN, (union sigval){i}) != 0)
                CHECK(errno == EAGAIN);
        _exit(0);
    }
    alarm(60);
    while (received < COUNT)
        in_main();
}

static void *drain(void *fd)
{
    static char data[1 << 16];
    while (read(*(int *)fd, data, sizeof data) > 0)
        continue;
    return NULL;
}

// Any stop would end these calls early. They go on until standard input ends, or for `args[0]`
// rounds.
static void blocks(char **args)
{
    static char data[1 << 17];
    int epoll = epoll_create1(0), sockets[2], pipe_ends[2];
    sigset_t all = all_signals();
    pthread_t reader;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && pipe(pipe_ends) == 0);
    pthread_create(&reader, NULL, drain, pipe_ends);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1},
               sizeof(struct timeval));
    puts("ready");
    fflush(stdout);
    long rounds = args[0] ? strtol(args[0], NULL, 10) : 0;
    for (long i = 0; rounds ? i < rounds : !poll(&(struct pollfd){0, POLLIN}, 1, 0); i++) {
        repeat(in_main, 100000 + i % 7 * 20000);
        sigset_t before;
        if (i % 16 == 0)
            CHECK(recv(sockets[0], data, 1, 0) < 0 && errno == EAGAIN);
        else if (i % 4 == 0)
            CHECK(epoll_wait(epoll, (struct epoll_event[1]){0}, 1, 1) == 0);
        else if (i % 4 == 1)
            CHECK(write(pipe_ends[1], data, sizeof data) == sizeof data);
        else if (i % 4 == 2)
            CHECK(getrandom(data, sizeof data / 4, 0) == sizeof data / 4);
        pthread_sigmask(SIG_BLOCK, &all, &before);
        repeat(in_main, 20000);
        if (i % 4 == 3)
            CHECK(sigtimedwait(&all, NULL, &(struct timespec){0, 200000}) < 0 && errno == EAGAIN);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    puts("unharmed");
}

static void print_signal(int number)
{
    const char line[] = {'0' + number / 10, '0' + number % 10, '\n'};
    CHECK(write(STDOUT_FILENO, line, sizeof line) == sizeof line);
}

// Prints the signals that it gets, and computes until standard input ends.
static void listens(char **args)
{
    for (; *args; args++)
        signal((int)strtol(*args, NULL, 10), print_signal);
    compute(in_main, 100);
    puts("ready");
    fflush(stdout);
    while (poll(&(struct pollfd){0, POLLIN}, 1, 1) <= 0)
        compute(in_main, 2);
}

static void masked(char **args)
{
    block_all_signals();
    listens(args);
}

// Under make, the C library's two reserved signals are inherited as ignored, and so can be used.
static void reset_reserved_signals(void)
{
    const unsigned long default_action[4] = {0};
    for (int reserved = 32; reserved <= 33; reserved++)
        CHECK(syscall(SYS_rt_sigaction, reserved, default_action, NULL, 8) == 0);
}

static void deaf(char **args)
{
    reset_reserved_signals();
    masked(args);
}

// One thread that blocks all signals for half of its time, and then waits for them in two ways.
static void waits(char **args)
{
    (void)args;
    sigset_t all = all_signals(), none;
    int epoll = epoll_create1(0);
    sigemptyset(&none);
    reset_reserved_signals();
    puts("ready");
    fflush(stdout);
    for (unsigned i = 0; !poll(&(struct pollfd){0, POLLIN}, 1, 0); i++) {
        repeat(in_main, 50000);
        sigprocmask(SIG_SETMASK, &all, NULL);
        repeat(in_main, 50000);
        if (i % 4)
            CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0 && errno == EAGAIN);
        else
            CHECK(epoll_pwait(epoll, (struct epoll_event[1]){0}, 1, 1, &none) == 0);
        sigprocmask(SIG_SETMASK, &none, NULL);
    }
    puts("unharmed");
}

static void count_signal(int number)
{
    (void)number;
    received++;
}

// Signals that are ignored end no wait, and one that is caught ends any that lets it in.
static void ignores(char **args)
{
    (void)args;
    sigset_t all = all_signals(), none;
    int epoll = epoll_create1(0);
    timer_t timers[3];
    const int numbers[] = {SIGWINCH, SIGUSR1, SIGUSR2};
    sigemptyset(&none);
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, count_signal);
    for (int i = 0; i < 3; i++) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = numbers[i]};
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timers[i]) == 0);
    }
    for (int i = 0; i < 150; i++) {
        struct epoll_event event;
        const struct itimerspec soon = {.it_value.tv_nsec = 300000};
        repeat(in_main, 20000 + i * 9973 % 30000);
        timer_settime(timers[i % 2], 0, &soon, NULL);
        if (i % 3 == 0) {
            CHECK(epoll_wait(epoll, &event, 1, 1) == 0);
        } else if (i % 3 == 1) {
            CHECK(sigtimedwait(&none, NULL, &(struct timespec){0, 600000}) < 0 && errno == EAGAIN);
        } else {
            received = 0;
            sigprocmask(SIG_SETMASK, &all, NULL);
            timer_settime(timers[2], 0, &soon, NULL);
            while (!received)
                CHECK(epoll_pwait(epoll, &event, 1, 5000, &none) < 0 && errno == EINTR);
            sigprocmask(SIG_SETMASK, &none, NULL);
        }
    }
}

// Maps `args[2]` MiB, computes for a moment, and becomes the program `args[0]`, `args[1]` times.
static void execs(char **args)
{
    int file = memfd_create("", MFD_CLOEXEC);
    CHECK(ftruncate(file, 1 << 20) == 0);
    for (long i = strtol(args[1], NULL, 10); i > 0; i--) {
        int status;
        if (!fork()) {
            for (long megabytes = strtol(args[2], NULL, 10); megabytes > 0; megabytes--)
                CHECK(mmap(NULL, 1 << 20, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0) !=
                      MAP_FAILED);
            repeat(in_child, 200000 + i * 9973 % 300000);
            CHECK(execl(args[0], "name", "privileged", "word", NULL) == 0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static void privileged(char **args)
{
    CHECK(geteuid() != getuid() && strcmp(args[0], "word") == 0 && !args[1] && getenv("PATH"));
}

// As a server with few requests does. No nap is cut short.
static void naps(char **args)
{
    (void)args;
    for (int i = 0; i < 150; i++) {
        repeat(in_main, 40000);
        CHECK(usleep(6000) == 0);
    }
}

// A worker and its own worker, who all end with standard input.
static void serves(char **args)
{
    bool is_child = !fork(), is_grandchild = is_child && !fork();
    if (is_child && args[0])
        setsid();
    if (is_grandchild) {
        puts("ready");
        fflush(stdout);
    }
    while (is_child && !poll(&(struct pollfd){0, POLLIN}, 1, 1))
        compute(is_grandchild ? in_orphan : in_child, 1);
    if (!args[0])
        wait(NULL);
}

// The two markers do the same work, the first of them right after the event that `args[0]` names.
static void after(char **args)
{
    struct timespec now;
    for (long end = cpu_microseconds() + 150000; cpu_microseconds() < end;)
        for (unsigned i = 0; i < 1000; i++) {
            if (strcmp(args[0], "clock") == 0)
                CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0 && now.tv_sec);
            else
                CHECK(syscall(SYS_getppid) > 0);
            repeat(often, 300);
            repeat(seldom, 300);
        }
}

// Runs a command under a filter that refuses one system call, as a container's would.
static void forbids(char **args)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strtoul(args[0], NULL, 10), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
    CHECK(execv(args[1], args + 1) == 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(char **args);
    } programs[] = {
        {"ratio", ratio},     {"threads", threads},       {"forks", forks},     {"loads", loads},
        {"signals", signals}, {"blocks", blocks},         {"listens", listens}, {"masked", masked},
        {"forbids", forbids}, {"patches", patches},       {"deaf", deaf},       {"waits", waits},
        {"execs", execs},     {"privileged", privileged}, {"serves", serves},   {"after", after},
        {"naps", naps},       {"ignores", ignores}};
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // for --pid under Yama
    for (size_t i = 0; argc > 1 && i < sizeof programs / sizeof *programs; i++)
        if (strcmp(argv[1], programs[i].name) == 0) {
            programs[i].run(argv + 2);
            return 0;
        }
    return 64;
}
