// The kernel withholds a program's privileges if it is started by a thread that an ordinary user
// traces, and a thread may call exec in the instant after it has been seized. Such a program is
// started again, untraced, before it has made any system call.
#pragma once

#include "arch/emulator.h"

// Whether a process runs a program that would have lost its privileges by this user's tracing.
bool hw_lacks_privileges(pid_t pid);

// For a thread at PTRACE_EVENT_EXEC. It is stopped afterwards too, unless it has ended.
void hw_reexec_if_privileged(const struct hw_emulation *emulation, pid_t tid);
