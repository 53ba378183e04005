// Starting the x86 emulator from a made-up state.
#pragma once

#include "arch/x86/emulator/emulator.h"

static inline void start_emulator(struct hw_emulator *emu, const struct hw_cpu *cpu, pid_t pid)
{
    emu->cpu = *cpu;
    hw_view_reset(&emu->view, pid);
}
