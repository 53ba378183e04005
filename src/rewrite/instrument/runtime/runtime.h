// The part of an instrumented file that runs with it. This is a program of its own, which has no C
// library, no variables and no relocations, so that its bytes work wherever they are put. It may be
// called on a small stack, in a signal handler, and in the child of a vfork().
#pragma once

#include "rewrite/instrument/descriptor.h"

#include <asm/unistd.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

// Each fork has a copy of this.
struct process {
    bool has_started, is_watched;
    bool finishes_later; // than DT_FINI
    long first_pid;      // of the process in which the file was loaded
    uint64_t started;    // in nanoseconds since 1970
    void (*loader_finish)(void);
    char path[2 * HW_MAX_COUNTS_PATH]; // of the counts, wherever the program goes later
};

// All forks share this, and the counters.
struct family {
    uint64_t targets_used, transfers_lost;
    bool first_has_left;
    bool is_taking; // a lock on taking the counts
};

_Static_assert(sizeof(struct process) <= HW_ANY_PAGE_SIZE, "");
_Static_assert(sizeof(struct family) <= HW_FAMILY_SIZE, "");

extern const struct hw_descriptor descriptor;

// These two are in the CPU's own file. A system call that fails returns minus its errno.
long system_call(long number, long a, long b, long c, long d, long e, long f);
void count_one(struct hw_counter *counter, const int64_t *owner);

#define SYS(name, ...) SYS_PADDED(__NR_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(number, a, b, c, d, e, f, ...)                                                  \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#define SCOPED(release) __attribute__((cleanup(release)))

// Where an address of the file is in memory.
static inline void *loaded(uint32_t address)
{
    return (void *)((uintptr_t)&descriptor - descriptor.self + address);
}

// Text in memory of its own. When that runs out, it drops what follows. A zeroed one is empty.
struct text {
    char *data;
    size_t size, capacity;
    bool failed;
};

// Space for `extra` bytes at the end, or NULL.
char *text_room(struct text *text, size_t extra);
void text_put(struct text *text, const char *bytes, size_t size);
void text_puts(struct text *text, const char *string);
void text_number(struct text *text, uint64_t value, unsigned base);
const char *text_string(struct text *text);
// 0, or minus an errno.
long text_write(const struct text *text, long fd);
void text_free(struct text *text);

// Counts one indirect transfer.
void count_target(uint32_t from, uintptr_t target);

bool has_counts(void);

// The first line of this file's counts, by which it knows them again.
void put_signature(struct text *text);
// Appends a line of fdata for each count, and sets the counter back.
void take_counts(struct text *text);
// Appends `lines` with those of the same edge summed.
void sum_lines(const struct text *lines, struct text *sum);

// Moves the counts to their file, where they join those of earlier runs unless it `replaces` them.
void save_counts(long pid, bool replaces);

// Starts a process that saves the counts from time to time, while any other has `segment` attached.
bool start_watcher(long segment);

// The ways in, for the CPU's own file and for the dynamic linker.
struct start {
    void *next;
    void (*finish)(void);
};
struct start start_program(void (*loader_finish)(void), uintptr_t stack);
void start_library(int argc, char **argv, char **environment);
void finish_file(void);
void note(uint32_t site, uintptr_t value);
