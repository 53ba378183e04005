// Runs a stopped x86-64 thread's next instructions in software, to learn which branches it is about
// to take. The thread's own registers and memory are never written.
//
// What the emulator does not model, it marks as unknown: bytes of registers and memory, and single
// flags. It halts only when a branch or an address depends on such a value. So a gap in the model
// can shorten a burst, but cannot falsify it.
#pragma once

#include "arch/emulator.h"
#include "base/error.h"
#include "record/x86/code.h"

enum hw_register {
    HW_RAX,
    HW_RCX,
    HW_RDX,
    HW_RBX,
    HW_RSP,
    HW_RBP,
    HW_RSI,
    HW_RDI,
    HW_R8,
    // With these in the same file, every address is a sum of three registers and a constant.
    HW_RIP = 16,
    HW_FS_BASE,
    HW_GS_BASE,
    HW_ZERO,
    HW_K0, // the eight masks of AVX-512
    HW_REGISTER_COUNT = HW_K0 + 8
};

enum hw_flag {
    HW_CF = 1 << 0,
    HW_PF = 1 << 2,
    HW_ZF = 1 << 6,
    HW_SF = 1 << 7,
    HW_DF = 1 << 10,
    HW_OF = 1 << 11,
    HW_STATUS_FLAGS = HW_CF | HW_PF | HW_ZF | HW_SF | HW_OF, // no 64-bit branch can test AF
};

enum { HW_VECTOR_SIZE = 64, HW_VECTOR_COUNT = 32 };

struct hw_vector {
    uint8_t bytes[HW_VECTOR_SIZE];
    uint64_t unknown; // a bit for each byte
};

struct hw_cpu {
    uint64_t registers[HW_REGISTER_COUNT];
    uint8_t unknown[HW_REGISTER_COUNT]; // a bit for each byte
    uint32_t flags, unknown_flags;
    uint16_t sse_control, x87_control; // MXCSR and the control word
    struct hw_vector vectors[HW_VECTOR_COUNT];
};

// Takes the vector registers from an XSAVE area in the standard format, or an FXSAVE area. What
// AVX-512 adds to them starts as unknown.
void hw_cpu_load_vectors(struct hw_cpu *cpu, const uint8_t *area, size_t size);

enum hw_halt {
    HW_RUNNING,
    HW_HALT_SYSTEM,  // a system call, or another instruction whose effect cannot be bounded
    HW_HALT_UNKNOWN, // a branch or an address depends on an unknown value
    HW_HALT_FAULT,   // the instruction would trap, or its memory cannot be read from outside
    HW_HALT_COUNT
};

struct hw_emulator {
    struct hw_cpu cpu;
    size_t steps_left;
    struct hw_taken_branch *next_branch;
    enum hw_halt halt;
    bool tainted; // the current instruction has read something unknown
    bool jumped;  // it is a taken branch
    struct hw_shapes *shapes;
    struct hw_view view;
    struct hw_code_cache code;
};

hw_error *hw_emulator_new(struct hw_emulator **emulator);
void hw_emulator_free(struct hw_emulator *emulator);
HW_DEFINE_AUTO(hw_emulator_free)

// Does beforehand what would make a burst in a thread take longer. This is optional, but after
// that burst, hw_emulator_confirm() must say whether it has run the thread's real code.
void hw_emulator_prepare(struct hw_emulator *emulator, pid_t pid, pid_t tid);
bool hw_emulator_confirm(struct hw_emulator *emulator);

// Starts afresh from the state `cpu`, over the memory of thread `pid`.
void hw_emulator_start(struct hw_emulator *emulator, const struct hw_cpu *cpu, pid_t pid);

// Runs `steps` instructions, or until `halt` is set, and returns the number of taken branches.
// `branches` has room for `steps`. A repeated string instruction takes a step for each part.
size_t hw_emulator_run(struct hw_emulator *emulator, size_t steps,
                       struct hw_taken_branch *branches);
