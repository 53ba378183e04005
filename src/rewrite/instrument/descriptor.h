// What the rewriter tells the run-time part. Both include this, so it needs no C library.
//
// Addresses are the file's own, and all lie below 2 GiB. 0 stands for a place outside the file.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct hw_pair {
    uint32_t key, value;
};

struct hw_pairs {
    uint32_t address, count;
};

// The rewriter puts this right behind the code of the run-time part.
struct hw_descriptor {
    uint64_t id; // of the input
    uint32_t self, image_end;
    uint32_t huge_code;               // the start of the copies, if they are aligned for huge pages
    uint32_t next_start, next_finish; // where the hooks go on, if anywhere

    struct hw_pairs edges; // by counter: from where to where. One from 0 counts all arrivals
    // These three are sorted.
    struct hw_pairs arrivals; // a place, and the counter of its arrivals
    struct hw_pairs labels;   // a place in a copy that a jump table leads to, and its original
    struct hw_pairs funcs;    // where a function starts, and its name; or where one ends, and 0

    // These start out as zeros. Forks share the pages from `family` on.
    uint32_t process, owner, family, buckets, counters, targets, data_end;
    uint32_t bucket_bits, target_capacity;

    uint32_t path;
    uint32_t interval; // in seconds, or 0
    bool appends_pid, keeps_last_interval;
};

enum { HW_ANY_PAGE_SIZE = 1 << 16, HW_FAMILY_SIZE = 64 };
enum { HW_MAX_COUNTS_PATH = 4096 };

// An atomic addition costs twenty plain ones. So one thread has a half of each counter to itself:
// the one on the stack that the first process started with, which lies above all others. A probe
// finds out by subtracting the stack pointer from the word at `owner`, which then overflows. While
// that word is 0, as it is in a fork, all are atomic.
struct hw_counter {
    int64_t shared, own;
};

// One target of an indirect call or jump. Those with the same hash form a list.
struct hw_target_count {
    struct hw_counter counter;
    uint32_t from, to;
    uint32_t next; // an index; the first of the array is not used
};

// Probes call `note(site, value)`. At any other site the value is the target of a transfer.
enum hw_special_site {
    HW_SITE_SYSCALL = 1, // the value is the number of the system call that follows
    HW_SITE_EXIT,
    HW_SITE_EXEC,
};
