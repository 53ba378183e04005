// The memory that the AArch64 emulator's test shares with its oracle, programs/a64_stepper.c.
#pragma once

#include "arch/aarch64/emulator/emulator.h"

#include <sys/mman.h>

enum {
    BATCH_SIZE = 256,
    SLOT_WORDS = 16, // of code for each trial: its instructions, and then undefined ones
    CODE = 0x40000000,
    DATA = 0x50000000,
    DATA_SIZE = 2 * HW_PAGE_SIZE,
};

struct trial {
    struct hw_a64_cpu before, after;
    int signal; // that has ended it
    uint8_t data_after[DATA_SIZE];
};

struct batch {
    uint64_t thread_pointer, zero_block; // the oracle's
    unsigned count;
    uint32_t code[BATCH_SIZE][SLOT_WORDS];
    uint8_t data[DATA_SIZE];
    struct trial trials[BATCH_SIZE];
};

// Both sides have code and data at the same addresses.
static inline void *map_at(uintptr_t address, size_t size, int protection)
{
    return mmap((void *)address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}
