#include "record/reexec.h"

#include "record/proc.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <linux/audit.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

// A fresh stack holds the count of arguments, the arguments, the environment and the auxiliary
// vector, in words of the program's size.
struct stack {
    pid_t tid;
    uint64_t at;
    size_t word_size;
};

// 0 if it cannot be read.
static uint64_t next_word(struct stack *stack)
{
    uint64_t word = 0;
    process_vm_readv(stack->tid, &(struct iovec){&word, stack->word_size}, 1,
                     &(struct iovec){(void *)stack->at, stack->word_size}, 1, 0);
    stack->at += stack->word_size;
    return word;
}

// Returns the address of a list that ends with 0.
static uint64_t skip_list(struct stack *stack)
{
    uint64_t list = stack->at;
    while (next_word(stack))
        continue;
    return list;
}

// Not so for a script, whose arguments have been rewritten for its interpreter, or after fexecve().
static bool names_program(pid_t tid, uint64_t address)
{
    char name[PATH_MAX] = "", path[PATH_MAX + 32];
    process_vm_readv(tid, &(struct iovec){name, sizeof name - 1}, 1,
                     &(struct iovec){(void *)address, sizeof name - 1}, 1, 0);
    struct stat named, running;
    snprintf(path, sizeof path, "/proc/%d/%s/%s", tid, name[0] == '/' ? "root" : "cwd", name);
    if (stat(path, &named) != 0)
        return false;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return stat(path, &running) == 0 && named.st_dev == running.st_dev &&
           named.st_ino == running.st_ino;
}

// Reads the auxiliary vector. Returns the address of a name for the program, which is put at `room`
// if need be.
static uint64_t find_name(struct stack *stack, uint64_t room)
{
    static const char self[] = "/proc/self/exe";
    for (uint64_t type; (type = next_word(stack)) != AT_NULL;) {
        uint64_t value = next_word(stack);
        if (type == AT_EXECFN && names_program(stack->tid, value))
            return value;
    }
    process_vm_writev(stack->tid, &(struct iovec){(void *)self, sizeof self}, 1,
                      &(struct iovec){(void *)room, sizeof self}, 1, 0);
    return room;
}

static bool read_syscall(pid_t tid, struct __ptrace_syscall_info *call)
{
    return ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof *call, call) > 0;
}

static bool run_to_syscall(pid_t tid)
{
    struct __ptrace_syscall_info call = {0};
    for (long passed = 0; call.op != PTRACE_SYSCALL_INFO_ENTRY;) {
        siginfo_t stop;
        if (ptrace(PTRACE_SYSCALL, tid, NULL, passed) != 0 ||
            TEMP_FAILURE_RETRY(waitid(P_PID, tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL)) ||
            !read_syscall(tid, &call))
            return false;
        passed = stop.si_status < NSIG ? stop.si_status : 0;
    }
    return true;
}

bool hw_lacks_privileges(pid_t pid)
{
    return geteuid() != 0 && hw_runs_privileged_program(pid);
}

void hw_reexec_if_privileged(const struct hw_emulation *emulation, pid_t tid)
{
    enum { FAR_BELOW = 1 << 15 };            // what the stack does not reach before a system call
    enum { EXECVE_32 = 11, PRCTL_32 = 172 }; // on i386 and Arm alike
    struct __ptrace_syscall_info start;
    if (!hw_lacks_privileges(tid) || !read_syscall(tid, &start))
        return;
    bool is_wide = start.arch & __AUDIT_ARCH_64BIT;
    struct stack stack = {tid, start.stack_pointer, is_wide ? 8 : 4};
    uint64_t count = next_word(&stack);
    if (count > INT_MAX || !run_to_syscall(tid)) // x32 has short words, but does not say so
        return;
    if (!count) { // a program that the user may not read hides its stack too, until it is restarted
        emulation->replace_syscall(tid, is_wide ? SYS_prctl : PRCTL_32,
                                   (uint64_t[3]){PR_SET_DUMPABLE, true});
        if (!run_to_syscall(tid))
            return;
    }
    uint64_t arguments = skip_list(&stack), environment = skip_list(&stack);
    uint64_t name = find_name(&stack, start.stack_pointer - FAR_BELOW);
    emulation->replace_syscall(tid, is_wide ? SYS_execve : EXECVE_32,
                               (uint64_t[]){name, arguments, environment});
}
