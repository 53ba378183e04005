// Instructions that concern the kernel, the clock, or state that is not modelled.
#include "arch/x86/emulator/access.h"

static void enter_kernel(struct hw_emulator *emu, HW_UNUSED const struct hw_emu_op *op)
{
    hw_halt(emu, HW_HALT_SYSCALL);
}

// The thread will read a slightly later time, but might as well have read this one. Programs that
// read the clock nearly always branch on it.
static void read_time_stamp(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    uint64_t now = 0;
#ifdef __x86_64__
    now = __builtin_ia32_rdtsc();
#endif
    hw_put(emu, HW_REGISTER(HW_RAX, 4), now);
    hw_put(emu, HW_REGISTER(HW_RDX, 4), now >> 32);
    if (op->variant) // the number of the CPU
        emu->cpu.unknown[HW_RCX] = UINT8_MAX;
}

// Every `throw` reads the shadow stack pointer, which does nothing unless there is a shadow stack.
// With one, the path differs only in the few instructions that would unwind it.
static void read_shadow_stack(HW_UNUSED struct hw_emulator *emu,
                              HW_UNUSED const struct hw_emu_op *op)
{
}

// The dynamic loader brackets each lazy binding with these two. Only the area's first part has a
// fixed size, and nothing but XRSTOR reads the rest. The floating-point modes are taken to stay.
static void save_state(struct hw_emulator *emu, const struct hw_emu_op *op)
{
    enum { FIXED_PART = 576 };
    static const uint8_t anything[HW_VECTOR_SIZE];
    uint64_t area = hw_address(emu, &op->operands[0]);
    for (unsigned at = 0; at < FIXED_PART && !emu->halt; at += sizeof anything)
        if (!hw_view_write(&emu->view, area + at, anything, sizeof anything, UINT64_MAX))
            hw_halt(emu, HW_HALT_FAULT);
}

static void restore_state(struct hw_emulator *emu, HW_UNUSED const struct hw_emu_op *op)
{
    HW_EACH_OF (vector, emu->cpu.vectors, HW_VECTOR_COUNT)
        vector->unknown = UINT64_MAX;
    memset(&emu->cpu.unknown[HW_K0], UINT8_MAX, HW_REGISTER_COUNT - HW_K0);
}

// clang-format off
#define HALT(name) HW_RULE(name, hw_halt_unsupported)
const struct hw_rule hw_system_rules[] = {
    HW_RULE(SYSCALL, enter_kernel),
    HW_RULE(RDTSC, read_time_stamp, false), HW_RULE(RDTSCP, read_time_stamp, true),
    HW_RULE(RDSSPD, read_shadow_stack), HW_RULE(RDSSPQ, read_shadow_stack),
    HW_RULE(XSAVE, save_state), HW_RULE(XSAVEC, save_state), HW_RULE(XRSTOR, restore_state),
    HALT(PAUSE), // the thread waits for another, whose stores the view would not show
    HALT(UD0), HALT(UD1), HALT(UD2),
    // These change more than their operands say.
    HALT(POPF), HALT(POPFQ), HALT(WRFSBASE), HALT(WRGSBASE), HALT(CLZERO), HALT(TILESTORED),
    HALT(FXRSTOR), HALT(FXRSTOR64), HALT(XRSTOR64),
    HALT(FLDENV), HALT(FNSTENV), HALT(FNINIT), HALT(FNSAVE), HALT(FRSTOR),
    {0},
};
// clang-format on
