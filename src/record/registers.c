#include "record/registers.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#ifdef __x86_64__

hw_error *hw_check_host(void)
{
    return NULL;
}

bool hw_read_registers(pid_t tid, struct hw_cpu *cpu)
{
    enum { LONG_MODE_SEGMENT = 0x33 };
    struct user_regs_struct r;
    uint8_t area[832]; // up to the end of the AVX state
    struct iovec vectors = {area, sizeof area};
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 || r.cs != LONG_MODE_SEGMENT ||
        (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &vectors) != 0 &&
         ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &vectors) != 0))
        return false;
    *cpu = (struct hw_cpu){
        .registers = {r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10,
                      r.r11, r.r12, r.r13, r.r14, r.r15, r.rip, r.fs_base, r.gs_base},
        .flags = (uint32_t)r.eflags,
    };
    hw_cpu_load_vectors(cpu, area, vectors.iov_len);
    return true;
}

void hw_restart_interrupted_call(pid_t tid)
{
    enum { ERESTARTNOHAND = 514 }; // the kernel's own, which it turns into a restart or EINTR
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0 && (long)r.orig_rax >= 0 &&
        (long)r.rax == -EINTR)
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax), -(long)ERESTARTNOHAND);
}

#else

hw_error *hw_check_host(void)
{
    return hw_fail(
        HW_ERR_UNSUPPORTED,
        "without branch hardware, only an x86-64 CPU can record; on AArch64, use "
        "`perf record -e arm_spe/branch_filter=1/u`, or `perf record` for plain samples");
}

bool hw_read_registers(HW_UNUSED pid_t tid, HW_UNUSED struct hw_cpu *cpu)
{
    return false;
}

void hw_restart_interrupted_call(HW_UNUSED pid_t tid)
{
}

#endif
