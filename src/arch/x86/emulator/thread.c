// The emulator's table of functions, and what it needs of ptrace on an x86-64 host.
#include "arch/x86/emulator/emulator.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

static uint32_t offset_of_component(unsigned number)
{
    unsigned size, offset, unused;
    return __get_cpuid_count(0xd, number, &size, &offset, &unused, &unused) && size ? offset : 0;
}

static hw_error *create(struct hw_emulator **emulator)
{
    HW_TRY(hw_emulator_new(emulator));
    (*emulator)->xsave = (struct hw_xsave_layout){offset_of_component(5), offset_of_component(6),
                                                  offset_of_component(7)};
    return NULL;
}

static struct hw_view *view(struct hw_emulator *emulator)
{
    return &emulator->view;
}

static bool start(struct hw_emulator *emulator, pid_t tid)
{
    enum { LONG_MODE_SEGMENT = 0x33 };
    struct user_regs_struct r;
    uint8_t area[2688]; // up to the end of the AVX-512 state
    struct iovec vectors = {area, sizeof area};
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 || r.cs != LONG_MODE_SEGMENT ||
        (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &vectors) != 0 &&
         ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &vectors) != 0))
        return false;
    emulator->cpu = (struct hw_cpu){
        .registers = {r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10,
                      r.r11, r.r12, r.r13, r.r14, r.r15, r.rip, r.fs_base, r.gs_base},
        .flags = (uint32_t)r.eflags,
    };
    hw_cpu_load_vectors(&emulator->cpu, area, vectors.iov_len, emulator->xsave);
    return true;
}

static void restart_syscall(pid_t tid)
{
    enum { ERESTARTNOHAND = 514 }; // the kernel's own, which it turns into a restart or EINTR
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0 && (long)r.orig_rax >= 0 &&
        (long)r.rax == -EINTR)
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax), -(long)ERESTARTNOHAND);
}

static void replace_syscall(pid_t tid, long number, const uint64_t arguments[3])
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
        return;
    r.orig_rax = (uint64_t)number;
    r.rdi = r.rbx = arguments[0];
    r.rsi = r.rcx = arguments[1];
    r.rdx = arguments[2];
    r.rip -= 2; // the size of `syscall` and of `int $0x80`
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

const struct hw_emulation hw_emulation_x86_64 = {
    .machine = "x86_64",
    .create = create,
    .destroy = hw_emulator_free,
    .view = view,
    .start = start,
    .run = hw_emulator_run,
    .restart_syscall = restart_syscall,
    .replace_syscall = replace_syscall,
};

#endif
