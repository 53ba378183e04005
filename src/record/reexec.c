#include "record/reexec.h"

#include "record/proc.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

// 0 if it cannot be read.
static uint64_t peek(pid_t tid, uint64_t address)
{
    uint64_t word = 0;
    process_vm_readv(tid, &(struct iovec){&word, sizeof word}, 1,
                     &(struct iovec){(void *)address, sizeof word}, 1, 0);
    return word;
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

// A fresh stack holds the count of arguments, the arguments, the environment and the auxiliary
// vector. Returns the address of a name for the program, which is put at `room` if need be.
static uint64_t find_name(pid_t tid, uint64_t environment, uint64_t room)
{
    static const char self[] = "/proc/self/exe";
    uint64_t at = environment;
    while (peek(tid, at))
        at += 8;
    for (at += 8; peek(tid, at) != AT_NULL; at += 16)
        if (peek(tid, at) == AT_EXECFN && names_program(tid, peek(tid, at + 8)))
            return peek(tid, at + 8);
    process_vm_writev(tid, &(struct iovec){(void *)self, sizeof self}, 1,
                      &(struct iovec){(void *)room, sizeof self}, 1, 0);
    return room;
}

static bool read_syscall(pid_t tid, struct __ptrace_syscall_info *call)
{
    return ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof *call, call) > 0;
}

static bool run_to_first_syscall(pid_t tid)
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

void hw_reexec_if_privileged(const struct hw_emulation *emulation, pid_t tid)
{
    enum { FAR_BELOW = 1 << 15 }; // what the stack does not reach before a system call
    struct __ptrace_syscall_info start;
    if (geteuid() == 0 || !hw_runs_privileged_program(tid) || !read_syscall(tid, &start))
        return;
    uint64_t count = peek(tid, start.stack_pointer), arguments = start.stack_pointer + 8;
    if (!count || count > INT_MAX) // the user may not read the program, or it has 32 bits
        return;
    uint64_t environment = arguments + 8 * (count + 1);
    uint64_t name = find_name(tid, environment, start.stack_pointer - FAR_BELOW);
    if (run_to_first_syscall(tid))
        emulation->replace_syscall(tid, SYS_execve, (uint64_t[]){name, arguments, environment});
}
