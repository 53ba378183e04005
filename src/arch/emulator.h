// An emulator runs a stopped thread's next instructions in software, to learn which branches it is
// about to take. The thread's own registers and memory are never written.
//
// What an emulator does not model, it marks as unknown. It halts only when a branch or an address
// depends on such a value. So a gap in the model can shorten a run, but cannot falsify it.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct hw_emulator; // each CPU defines its own
struct hw_view;     // see arch/view.h

struct hw_taken_branch {
    uint64_t from, to;
};

enum hw_halt {
    HW_RUNNING,
    HW_HALT_SYSCALL,
    HW_HALT_UNSUPPORTED, // an instruction that waits, traps, or has effects that cannot be bounded
    HW_HALT_UNKNOWN,     // a branch or an address depends on an unknown value
    HW_HALT_FAULT,       // the instruction would fault, or its memory cannot be read from outside
    HW_HALT_COUNT
};

// What one call of `run` has done.
struct hw_run {
    size_t steps, branches;
    enum hw_halt halt;
    uint64_t pc; // of the next instruction; for HW_HALT_SYSCALL, where the call returns to
};

// All that the recorder needs of a CPU. A `tid` is a thread that is stopped for the caller's
// ptrace.
struct hw_emulation {
    const char *machine; // as in uname(2)

    hw_error *(*create)(struct hw_emulator **emulator);
    void (*destroy)(struct hw_emulator *emulator);

    // Its memory, which the caller resets before each `start`.
    struct hw_view *(*view)(struct hw_emulator *emulator);

    // Takes over a thread's registers. False if it runs code of another instruction set.
    bool (*start)(struct hw_emulator *emulator, pid_t tid);

    // Runs `steps` instructions, or until a halt. `branches` has room for `steps` taken ones.
    struct hw_run (*run)(struct hw_emulator *emulator, size_t steps,
                         struct hw_taken_branch *branches);

    // If the thread is leaving a system call with EINTR, makes it repeat the call instead, unless a
    // signal handler runs first.
    void (*restart_syscall)(pid_t tid);

    // NULL unless the kernel forgets, by a signal's stop, whether the thread is leaving a system
    // call or a handler. Then `restart_syscall` is right only with no handler before or after, and
    // this gives a hash of the call that the signal seems to have cut short, or 0.
    uint64_t (*interrupted_call)(pid_t tid);

    // Changes the system call that the thread is entering, also in a 32-bit program. If the call
    // returns, the thread enters another at once.
    void (*replace_syscall)(pid_t tid, long number, const uint64_t arguments[3]);
};

// NULL if there is no emulator for the CPU that this program runs on.
const struct hw_emulation *hw_host_emulation(void);

extern const struct hw_emulation hw_emulation_x86_64, hw_emulation_aarch64; // each on its own CPU
