// The emulator's table of functions, and what it needs of ptrace on an AArch64 host.
#include "arch/aarch64/emulator/emulator.h"

#ifdef __aarch64__

#include "base/map.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

static struct hw_a64_emulator *own(struct hw_emulator *emulator)
{
    return (struct hw_a64_emulator *)emulator;
}

static hw_error *create(struct hw_emulator **emulator)
{
    struct hw_a64_emulator *created;
    HW_TRY(hw_a64_emulator_new(&created));
    *emulator = (struct hw_emulator *)created;
    return NULL;
}

static void destroy(struct hw_emulator *emulator)
{
    hw_a64_emulator_free(own(emulator));
}

static struct hw_view *view(struct hw_emulator *emulator)
{
    return &own(emulator)->view;
}

static struct hw_run run(struct hw_emulator *emulator, size_t steps,
                         struct hw_taken_branch *branches)
{
    return hw_a64_emulator_run(own(emulator), steps, branches);
}

// Fails for the smaller sets of a 32-bit thread.
static bool get_set(pid_t tid, long type, void *data, size_t size)
{
    struct iovec set = {data, size};
    return ptrace(PTRACE_GETREGSET, tid, type, &set) == 0 && set.iov_len == size;
}

static bool put_set(pid_t tid, long type, void *data, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, type, &(struct iovec){data, size}) == 0;
}

// The kernel has whole SVE registers only for a thread that has used them since its last system
// call. In the streaming mode of SME their length is another.
static void get_sve(struct hw_a64_cpu *cpu, pid_t tid)
{
    enum { STREAMING_SET = 0x40b, HAS_REGISTERS = 1 };
    struct {
        uint32_t size, most_size;
        uint16_t length, most_length, flags, reserved;
        uint8_t registers[34 * HW_A64_LONGEST_VECTOR];
    } set;
    if (get_set(tid, STREAMING_SET, &set, offsetof(__typeof__(set), registers)) &&
        set.flags & HAS_REGISTERS)
        return;
    if (ptrace(PTRACE_GETREGSET, tid, NT_ARM_SVE, &(struct iovec){&set, sizeof set}) != 0 ||
        set.length > HW_A64_LONGEST_VECTOR)
        return;
    size_t length = cpu->vector_length = set.length;
    if (!(set.flags & HAS_REGISTERS))
        return;
    for (unsigned i = 0; i < 32; i++) {
        memcpy(cpu->vectors[i].bytes, set.registers + i * length, length);
        cpu->vectors[i].unknown = 0;
    }
    for (unsigned i = 0; i < 16; i++) {
        memcpy(&cpu->predicates[i], set.registers + 32 * length + i * length / 8, length / 8);
        cpu->unknown_predicates[i] = false;
    }
}

// At the stop after a system call, the kernel shows a 1 in place of x7.
static bool hides_x7(pid_t tid, uint64_t x7)
{
    struct __ptrace_syscall_info call;
    return x7 == 1 && (ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call) < 0 || call.op);
}

static bool start(struct hw_emulator *emulator, pid_t tid)
{
    struct hw_a64_cpu *cpu = &own(emulator)->cpu;
    struct user_regs_struct r;
    struct user_fpsimd_struct vectors;
    uint64_t thread_pointer, signatures[2] = {0}, zero_block;
    if (!get_set(tid, NT_PRSTATUS, &r, sizeof r) ||
        !get_set(tid, NT_PRFPREG, &vectors, sizeof vectors) ||
        !get_set(tid, NT_ARM_TLS, &thread_pointer, sizeof thread_pointer))
        return false;
    get_set(tid, NT_ARM_PAC_MASK, signatures, sizeof signatures); // if the CPU has any
    __asm__("mrs %0, dczid_el0" : "=r"(zero_block));
    *cpu = (struct hw_a64_cpu){
        .x[HW_A64_SP] = r.sp,
        .pc = r.pc,
        .thread_pointer = thread_pointer,
        .unknown[7] = hides_x7(tid, r.regs[7]),
        .flags = r.pstate >> 28 & 15,
        .fpcr = vectors.fpcr,
        .data_signature = signatures[0],
        .code_signature = signatures[1],
        .zero_block = (uint32_t)zero_block,
    };
    memcpy(cpu->x, r.regs, sizeof r.regs);
    memset(cpu->unknown_predicates, true, sizeof cpu->unknown_predicates);
    for (unsigned i = 0; i < 32; i++) {
        memcpy(cpu->vectors[i].bytes, &vectors.vregs[i], sizeof *vectors.vregs);
        cpu->vectors[i].unknown = UINT64_MAX << sizeof *vectors.vregs;
    }
    if (getauxval(AT_HWCAP) & HWCAP_SVE)
        get_sve(cpu, tid);
    return true;
}

static bool holds(pid_t tid, uint64_t address, const void *expected, size_t size)
{
    struct user_regs_struct found;
    return process_vm_readv(tid, &(struct iovec){&found, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size &&
           memcmp(&found, expected, size) == 0;
}

static const uint32_t svc = 0xd4000001;

static bool has_eintr(pid_t tid, const struct user_regs_struct *r)
{
    return (int64_t)r->regs[0] == -EINTR && holds(tid, r->pc - sizeof svc, &svc, sizeof svc);
}

// A call that fails only if a handler runs is still set to start again.
static uint64_t interrupted_call(pid_t tid)
{
    struct user_regs_struct r;
    if (!get_set(tid, NT_PRSTATUS, &r, sizeof r) ||
        !(has_eintr(tid, &r) || holds(tid, r.pc, &svc, sizeof svc)))
        return 0;
    return (hw_hash(r.regs + 1, sizeof r.regs - sizeof *r.regs) ^ r.sp) | 1;
}

// The registers that a handler has returned to are still in its frame, just below the stack.
static bool has_left_handler(pid_t tid, const struct user_regs_struct *r)
{
    uint64_t context = (r->sp & -16) - 2 * sizeof(uint64_t) - sizeof(ucontext_t);
    return holds(tid, context + offsetof(ucontext_t, uc_mcontext.regs), r,
                 offsetof(struct user_regs_struct, pstate));
}

// A call's result takes the place of its first argument. The kernel keeps that, but tells it only
// at a stop before a call, such as one for seccomp. It knows that kind by the code of the signal.
static bool get_first_argument(pid_t tid, struct user_regs_struct *r)
{
    siginfo_t cause, disguise = {0};
    struct __ptrace_syscall_info call = {0};
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &cause) != 0)
        return false;
    disguise.si_signo = cause.si_signo;
    disguise.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &disguise);
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &cause);
    r->regs[0] = call.seccomp.args[0];
    return call.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

// The kernel has decided against a restart before the stop, so the thread is put back in front of
// the call. That includes the mask, which epoll_pwait() may have replaced: setting it ends that.
static void restart_syscall(pid_t tid)
{
    struct user_regs_struct r;
    uint64_t mask;
    if (!get_set(tid, NT_PRSTATUS, &r, sizeof r) || !has_eintr(tid, &r) ||
        has_left_handler(tid, &r) || !get_first_argument(tid, &r) ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) != 0)
        return;
    r.pc -= sizeof svc;
    if (put_set(tid, NT_PRSTATUS, &r, sizeof r))
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
}

static void replace_syscall(pid_t tid, long number, const uint64_t arguments[3])
{
    enum { PC = 15, STATUS, THUMB = 1 << 5 };
    struct user_regs_struct r;
    uint32_t narrow[18];
    bool is_set = false;
    if (get_set(tid, NT_PRSTATUS, &r, sizeof r)) {
        memcpy(r.regs, arguments, 3 * sizeof *arguments);
        r.pc -= sizeof svc;
        is_set = put_set(tid, NT_PRSTATUS, &r, sizeof r);
    } else if (get_set(tid, NT_PRSTATUS, narrow, sizeof narrow)) {
        for (unsigned i = 0; i < 3; i++)
            narrow[i] = (uint32_t)arguments[i];
        narrow[PC] -= narrow[STATUS] & THUMB ? 2 : 4;
        is_set = put_set(tid, NT_PRSTATUS, narrow, sizeof narrow);
    }
    if (is_set)
        put_set(tid, NT_ARM_SYSTEM_CALL, &(int){(int)number}, sizeof(int));
}

const struct hw_emulation hw_emulation_aarch64 = {
    .machine = "aarch64",
    .create = create,
    .destroy = destroy,
    .view = view,
    .start = start,
    .run = run,
    .restart_syscall = restart_syscall,
    .interrupted_call = interrupted_call,
    .replace_syscall = replace_syscall,
};

#endif
