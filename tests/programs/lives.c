// Calls tick() a known number of times, in a process that lives and ends as its argument says.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) void tick(void)
{
}

// Half of the calls are direct.
void *ticks(void *count)
{
    void (*volatile pointer)(void) = tick;
    for (long i = 0; i < (long)count; i += 2) {
        tick();
        pointer();
    }
    return NULL;
}

static int ticks_at_end;

__attribute__((destructor)) static void at_end(void)
{
    ticks((void *)(long)ticks_at_end);
}

static void threads(void)
{
    pthread_t others[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&others[i], NULL, ticks, (void *)1000000);
    ticks((void *)5000000);
    for (int i = 0; i < 3; i++)
        pthread_join(others[i], NULL);
}

static void forks(void)
{
    for (int i = 0; i < 4; i++) {
        if (fork())
            continue;
        ticks((void *)500000);
        if (i == 0)
            exit(0);
        if (i == 1)
            _exit(0);
        if (i == 2)
            execl("/bin/true", "true", NULL);
        raise(SIGKILL);
    }
    ticks((void *)5000000);
    if (vfork() == 0)
        execl("/bin/true", "true", NULL);
    while (wait(NULL) > 0)
        ;
}

// Children keep saving the counts while their parent calls through a pointer.
static void churn(void)
{
    __typeof__(&ticks) volatile pointer = ticks;
    for (int i = 0; i < 40; i++) {
        if (fork() == 0)
            _exit(0);
        for (int n = 0; n < 20000; n++)
            pointer((void *)2);
    }
    while (wait(NULL) > 0)
        ;
}

// Each line of the input is a number of ticks.
static void serve(void)
{
    if (wait(NULL) != -1)
        abort();
    for (long count; scanf("%ld", &count) == 1; fflush(stdout)) {
        ticks((void *)count);
        puts("done");
    }
    raise(SIGKILL);
}

static void load(const char *path)
{
    for (int i = 0; i < 3; i++) {
        void *library = dlopen(path, RTLD_NOW);
        ((void *(*)(void *))dlsym(library, "ticks"))((void *)10);
        if (i < 2)
            dlclose(library);
    }
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
#define IF(name) if (strcmp(how, name) == 0)
    ticks((void *)100);
    IF("destructor") ticks_at_end = 10;
    IF("threads") threads();
    IF("forks") forks();
    IF("churn") churn();
    IF("serve") serve();
    IF("load") load(argv[2]);
    IF("_exit") _exit(0);
    IF("quick_exit") quick_exit(0);
    IF("pthread_exit") pthread_exit(NULL);
    IF("exec") execl(argv[0], argv[0], NULL);
    IF("failed exec") execl("/", "/", NULL), ticks((void *)10);
    IF("chdir") return chdir("/");
    IF("daemon") return daemon(1, 1) || ticks((void *)10);
}
