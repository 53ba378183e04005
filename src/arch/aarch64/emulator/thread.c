// The emulator's table of functions, and what it needs of ptrace on an AArch64 host.
#include "arch/aarch64/emulator/emulator.h"

#ifdef __aarch64__

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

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

static bool set_syscall(pid_t tid, long number)
{
    return put_set(tid, NT_ARM_SYSTEM_CALL, &(int){(int)number}, sizeof(int));
}

// The hexadecimal number that `format` picks from a line of one of the thread's files.
static bool read_proc(pid_t tid, const char *name, const char *format, uint64_t *value)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/%s", tid, name);
    FILE *file = fopen(text, "re");
    bool is_found = false;
    while (file && !is_found && fgets(text, sizeof text, file))
        is_found = sscanf(text, format, value) == 1;
    if (file)
        fclose(file);
    return is_found;
}

// A thread that has just returned from a signal handler to a failed call looks like one that is
// leaving the call. So it must have no handler of its own, or be in a call that has swapped its
// signal mask. `mask` is the one that it has outside of the call.
static bool is_surely_in_syscall(pid_t tid, uint64_t *mask)
{
    const uint64_t of_the_c_library = (uint64_t)3 << 31;
    uint64_t caught, blocked;
    return ptrace(PTRACE_GETSIGMASK, tid, sizeof *mask, mask) == 0 &&
           read_proc(tid, "status", "SigCgt: %" SCNx64, &caught) &&
           read_proc(tid, "status", "SigBlk: %" SCNx64, &blocked) &&
           (!(caught & ~of_the_c_library) || blocked != *mask);
}

// By the time of a signal's stop, this kernel has decided against a restart, and has replaced the
// first argument with the result. It shows that argument only for a thread that is in a system
// call. With it, the thread is put back to just before the call.
static void restart_syscall(pid_t tid)
{
    enum { NO_SYSCALL = -1 };
    const uint32_t svc = 0xd4000001;
    struct user_regs_struct r;
    uint64_t mask, argument;
    if (!get_set(tid, NT_PRSTATUS, &r, sizeof r) || (long)r.regs[0] != -EINTR ||
        (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, r.pc - 4, NULL) != svc ||
        !is_surely_in_syscall(tid, &mask) || !set_syscall(tid, (long)r.regs[8]))
        return;
    bool has_argument = read_proc(tid, "syscall", "%*d %" SCNx64, &argument);
    set_syscall(tid, NO_SYSCALL);
    if (!has_argument)
        return;
    r.regs[0] = argument;
    r.pc -= 4;
    if (put_set(tid, NT_PRSTATUS, &r, sizeof r))
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
}

static void replace_syscall(pid_t tid, long number, const uint64_t arguments[3])
{
    struct user_regs_struct r;
    if (!get_set(tid, NT_PRSTATUS, &r, sizeof r))
        return;
    memcpy(r.regs, arguments, 3 * sizeof *arguments);
    if (put_set(tid, NT_PRSTATUS, &r, sizeof r))
        set_syscall(tid, number);
}

const struct hw_emulation hw_emulation_aarch64 = {
    .machine = "aarch64",
    .create = create,
    .destroy = destroy,
    .view = view,
    .start = start,
    .run = run,
    .restart_syscall = restart_syscall,
    .replace_syscall = replace_syscall,
};

#endif
