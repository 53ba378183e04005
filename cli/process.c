// Settings of the whole process, which the library must leave to its caller: signals and the heap.
#include "cli.h"

#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

// The path of the file that is mapped at `address`, or NULL.
static const char *mapped_file(uintptr_t address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        char *rest;
        if (strtoull(line, &rest, 16) <= address && address < strtoull(rest + 1, NULL, 16))
            return strchr(strsep(&line, "\n"), '/');
    }
    return NULL;
}

// Binaries are the only inputs that are mapped, and a mapping can report its end in no other way.
// The signal comes where one is being read, so not inside the allocator. Only one thread speaks.
static void on_bus_error(HW_UNUSED int signal_number, siginfo_t *fault, HW_UNUSED void *context)
{
    static atomic_flag is_said = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_said))
        pause();
    dprintf(STDERR_FILENO, "hotweld: error: %s: the file shrank while it was being read\n",
            mapped_file((uintptr_t)fault->si_addr) ?: "a binary");
    _exit(CLI_SYSTEM);
}

// With a handler, a write past the file-size limit fails like any other. Unlike SIG_IGN, a handler
// does not pass on to a program that is recorded.
static void on_file_too_large(int signal_number)
{
    (void)signal_number;
}

// Faulting in fresh memory page by page takes a quarter of a large conversion. So all threads share
// one heap that keeps what is freed, and its start is asked to be in huge pages.
static void tune_heap(void)
{
    enum { HEAD_START = 320 << 20, USUAL_PAD = 2 << 20, LARGEST_ON_HEAP = 32 << 20 };
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_TOP_PAD, HEAD_START);
    char *start = (char *)hw_align_up((uintptr_t)sbrk(0), (uint64_t)getpagesize());
    void *volatile extension = malloc(USUAL_PAD);
    free(extension);
    madvise(start, (size_t)HW_MAX((char *)sbrk(0) - start, 0), MADV_HUGEPAGE);
    mallopt(M_TOP_PAD, USUAL_PAD);
}

void cli_process_init(void)
{
    tune_heap();
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    if (signal(SIGXFSZ, on_file_too_large) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);
}
