// Settings of the whole process, which the library must leave to its caller: signals and the heap.
#include "cli.h"

#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

// Binaries are the only inputs that are mapped, and a mapping can report its end in no other way.
static void on_bus_error(int signal_number)
{
    static const char message[] = "hotweld: error: the binary shrank while it was being read\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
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
    enum { PAGE = 4096, HEAD_START = 192 << 20, USUAL_PAD = 2 << 20, LARGEST_ON_HEAP = 32 << 20 };
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_TOP_PAD, HEAD_START);
    char *start = (char *)hw_align_up((uintptr_t)sbrk(0), PAGE);
    void *volatile extension = malloc(USUAL_PAD);
    free(extension);
    madvise(start, (size_t)HW_MAX((char *)sbrk(0) - start, 0), MADV_HUGEPAGE);
    mallopt(M_TOP_PAD, USUAL_PAD);
}

void cli_process_init(void)
{
    tune_heap();
    signal(SIGBUS, on_bus_error);
    signal(SIGXFSZ, on_file_too_large);
}
