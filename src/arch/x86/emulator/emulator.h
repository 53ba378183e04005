// The emulator for x86-64. It knows, or does not know, each byte of a register, and each flag.
#pragma once

#include "arch/emulator.h"
#include "arch/view.h"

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
    HW_X87_STATUS, // known until x87 computes anything
    HW_K0,         // the eight masks of AVX-512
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

// The modes in MXCSR: another rounding than to nearest, and zeros for subnormal numbers.
enum { HW_ROUNDING = 0x6000, HW_FLUSHING = 0x8040 };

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

// Where the parts that AVX-512 adds are in an XSAVE area, which differs between CPUs. 0: nowhere.
struct hw_xsave_layout {
    uint32_t masks, upper_halves, upper_registers;
};

// Takes the vector registers from an XSAVE area in the standard format, or an FXSAVE area. What
// lies beyond `size` starts as unknown.
void hw_cpu_load_vectors(struct hw_cpu *cpu, const uint8_t *area, size_t size,
                         struct hw_xsave_layout layout);

struct hw_emulator {
    struct hw_cpu cpu;
    size_t steps_left;
    struct hw_taken_branch *next_branch;
    enum hw_halt halt;
    bool tainted; // the current instruction has read something unknown
    bool jumped;  // it is a taken branch
    struct hw_xsave_layout xsave;
    struct hw_op_cache *ops;
    struct hw_view view;
};

hw_error *hw_emulator_new(struct hw_emulator **emulator);
void hw_emulator_free(struct hw_emulator *emulator);
HW_DEFINE_AUTO(hw_emulator_free)

// A repeated string instruction takes a step for each part.
struct hw_run hw_emulator_run(struct hw_emulator *emulator, size_t steps,
                              struct hw_taken_branch *branches);
