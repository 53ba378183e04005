// Spins in itself, in a child, and in each library that it is given, which it then unloads.
#include <dlfcn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) void spin(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

int main(int argc, char **argv)
{
    spin();
    if (fork() == 0) {
        spin();
        _exit(0);
    }
    wait(NULL);
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        ((void (*)(void))dlsym(library, "spin"))();
        dlclose(library);
    }
    return 0;
}
