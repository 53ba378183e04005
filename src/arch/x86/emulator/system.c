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

// clang-format off
#define HALT(name) HW_RULE(name, hw_halt_unsupported)
const struct hw_rule hw_system_rules[] = {
    HW_RULE(SYSCALL, enter_kernel),
    HW_RULE(RDTSC, read_time_stamp, false), HW_RULE(RDTSCP, read_time_stamp, true),
    HW_RULE(RDSSPD, read_shadow_stack), HW_RULE(RDSSPQ, read_shadow_stack),
    HALT(PAUSE), // the thread waits for another, whose stores the view would not show
    HALT(UD0), HALT(UD1), HALT(UD2),
    // These change more than their operands say.
    HALT(POPF), HALT(POPFQ), HALT(WRFSBASE), HALT(WRGSBASE), HALT(CLZERO), HALT(TILESTORED),
    HALT(FXRSTOR), HALT(FXRSTOR64), HALT(XRSTOR), HALT(XRSTOR64),
    HALT(FLDENV), HALT(FNSTENV), HALT(FNINIT), HALT(FNSAVE), HALT(FRSTOR),
    {0},
};
// clang-format on
