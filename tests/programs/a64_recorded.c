// Programs for `hotweld record` to run on AArch64, beside those of recorded.c. None of them ever
// calls never(), so a recording that shows it has gone wrong.
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

__attribute__((noipa)) void never(int line)
{
    fprintf(stderr, "line %d: %s\n", line, strerror(errno));
    exit(70);
}

#define CHECK(condition) ((condition) ? (void)0 : never(__LINE__))

__attribute__((noipa)) void work(unsigned count)
{
    for (volatile unsigned i = 0; i < count; i++)
        continue;
}

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

__attribute__((noipa)) void use_strings(unsigned size)
{
    static _Thread_local char text[2048];
    char *copy = calloc(1, size + 2);
    memset(text, 'a', size);
    strcpy(text + size, "b");
    memcpy(copy, text, size + 2);
    CHECK(strlen(copy) == size + 1 && strchr(copy, 'b') == copy + size);
    CHECK(strcmp(copy, text) == 0 && memcmp(copy, text, size) == 0 && !memchr(copy, 'c', size));
    memmove(copy, copy + 1, size + 1);
    CHECK(strrchr(copy, 'b') == copy + size - 1 && strspn(copy, "a") == size - 1);
    memset(text, 0, sizeof text);
    CHECK(!text[size]);
    free(copy);
}

__attribute__((noipa)) void use_numbers(int start)
{
    int numbers[40], sum = 0;
    char text[40];
    for (int i = 0; i < 40; i++)
        numbers[i] = start + i * 7 % 40;
    qsort(numbers, 40, sizeof *numbers, compare);
    for (int i = 0; i < 40; i++)
        sum += abs(numbers[i] - start - i);
    snprintf(text, sizeof text, "%.17g", sin(start));
    CHECK(sum == 0 && strtod(text, NULL) == sin(start) && lround(exp(log(start))) == start);
}

static void *idle(void *argument)
{
    return argument;
}

// Once there has been a second thread, locks are atomic.
static void library(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    struct timespec now;
    pthread_create(&thread, NULL, idle, NULL);
    pthread_join(thread, NULL);
    for (unsigned i = 1; i < 2000; i++) {
        CHECK(pthread_mutex_lock(&lock) == 0 && pthread_mutex_trylock(&lock) == EBUSY);
        for (unsigned j = 0; j < 4; j++)
            use_strings(1 + i * 37 % (j ? 40 : 2000));
        use_numbers((int)i);
        CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0 && now.tv_nsec < 1000000000);
        pthread_mutex_unlock(&lock);
    }
}

static void keeps_x7(void)
{
    for (unsigned i = 0; i < 20000; i++) {
        register long kept __asm__("x7") = 42, number __asm__("x8") = SYS_getppid;
        __asm__ volatile("svc 0" : "+r"(kept) : "r"(number) : "x0");
        CHECK(kept == 42);
        work(100);
    }
}

static void raise_ignored(int number)
{
    (void)number;
    work(20000);
    raise(SIGWINCH);
}

// A call that a handler has cut short must fail, though an ignored signal then stops the thread.
static void is_interrupted(bool has_own_stack)
{
    static char stack[1 << 16];
    int epoll = epoll_create1(0);
    struct sigaction action = {.sa_handler = raise_ignored, .sa_flags = SA_ONSTACK};
    CHECK(!has_own_stack || sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
    sigfillset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    for (unsigned i = 0; i < 200; i++) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
        CHECK(epoll_wait(epoll, (struct epoll_event[1]){0}, 1, 1000) < 0 && errno == EINTR);
    }
}

// Runs a command as another user.
static void as_nobody(char **command)
{
    CHECK(setgid(65534) == 0 && setuid(65534) == 0 && execv(*command, command) == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (strcmp(argv[1], "library") == 0)
        library();
    else if (strcmp(argv[1], "keeps_x7") == 0)
        keeps_x7();
    else if (strcmp(argv[1], "is_interrupted") == 0)
        is_interrupted(argv[2]);
    else
        as_nobody(argv + 1);
}
