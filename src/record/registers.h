// The registers of a thread that is stopped for its tracer: all that depends on the host's CPU.
#pragma once

#include "record/x86/emulator.h"

// Fails unless the host is one whose threads can be emulated.
hw_error *hw_check_host(void);

// False if the thread does not run x86-64 code.
bool hw_read_registers(pid_t tid, struct hw_cpu *cpu);

// If the thread is leaving a system call with EINTR, makes it repeat the call instead, unless a
// signal handler runs first.
void hw_restart_interrupted_call(pid_t tid);
