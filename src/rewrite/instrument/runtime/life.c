// What happens when the file starts, and when a process leaves it.
//
// All forks share one set of counters, and whoever saves them also sets them back. So no count is
// saved twice, and what a child has counted is not lost if it is killed.
#include "rewrite/instrument/runtime/runtime.h"

#include <linux/auxvec.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/resource.h>
#include <linux/shm.h>
#include <linux/signal.h>
#include <linux/time.h>

static uint64_t block_signals(void)
{
    uint64_t all = UINT64_MAX, before = 0;
    SYS(rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    return before;
}

static void restore_signals(const uint64_t *mask)
{
    SYS(rt_sigprocmask, SIG_SETMASK, mask, NULL, sizeof *mask);
}

static void warn(const char *message)
{
    SCOPED(text_free) struct text text = {0};
    text_puts(&text, message);
    text_write(&text, 2);
}

// Moves the counters to `memory`, and that to their place. Code may have run before the hook.
static bool move_counters(long memory)
{
    if (memory < 0)
        return false;
    const struct family *family = loaded(descriptor.family);
    const uint64_t *old = loaded(descriptor.family);
    size_t size = descriptor.data_end - descriptor.family;
    size_t used = descriptor.targets - descriptor.family +
                  (family->targets_used + 1) * sizeof(struct hw_target_count);
    for (size_t i = 0, end = (used < size ? used : size) / sizeof *old; i < end; i++)
        if (old[i])
            ((uint64_t *)memory)[i] = old[i];
    return SYS(mremap, memory, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, old) >= 0;
}

static void share_counters(struct process *process)
{
    size_t size = descriptor.data_end - descriptor.family;
    long segment = descriptor.interval ? SYS(shmget, IPC_PRIVATE, size, 0600) : -1;
    long memory = segment < 0 ? segment : SYS(shmat, segment);
    if (segment >= 0)
        SYS(shmctl, segment, IPC_RMID); // it goes with its last user
    if (move_counters(memory))
        process->is_watched = start_watcher(segment);
    else if (!move_counters(
                 SYS(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1)))
        warn("hotweld: cannot share the counters, so a fork will repeat its parent's counts\n");
    if (descriptor.interval && !process->is_watched)
        warn("hotweld: cannot start the watcher, so the counts are written only at the end\n");
}

// An address in the first stack, or 0. A library may be loaded from any other.
static uintptr_t find_first_stack(void)
{
    uintptr_t entry[2], stack = 0;
    long fd = SYS(openat, AT_FDCWD, "/proc/self/auxv", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    while (!stack && SYS(read, fd, entry, sizeof entry) == sizeof entry)
        stack = entry[0] == AT_RANDOM ? entry[1] : 0;
    SYS(close, fd);
    return stack;
}

// See struct hw_counter. Linux puts the first stack at the top of the address space, and maps
// nothing where it may grow. An emulator may do otherwise, and then nobody is the owner.
static void choose_owner(uintptr_t stack)
{
    const uintptr_t randomness = (uintptr_t)1 << 35, usual_limit = 8 << 20;
    struct rlimit64 limit = {0};
    SYS(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    uintptr_t depth = (limit.rlim_cur < usual_limit ? limit.rlim_cur : usual_limit) / 2;
    int64_t *owner = loaded(descriptor.owner);
    bool is_at_top =
        stack > 2 * randomness && __builtin_clzl(stack) > __builtin_clzl(stack + randomness);
    if (is_at_top &&
        SYS(mmap, owner, HW_ANY_PAGE_SIZE, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1) > 0 &&
        SYS(madvise, owner, HW_ANY_PAGE_SIZE, MADV_WIPEONFORK) == 0)
        *owner = INT64_MIN + (int64_t)(stack - depth);
}

static void resolve_path(struct process *process)
{
    const char *path = loaded(descriptor.path);
    long size = *path == '/' ? 0 : SYS(getcwd, process->path, HW_MAX_COUNTS_PATH);
    char *end = process->path + (size > 0 && *process->path == '/' ? size : 0);
    if (end > process->path)
        end[-1] = '/';
    while ((*end++ = *path++))
        ;
}

static void start(uintptr_t stack)
{
    struct process *process = loaded(descriptor.process);
    if (process->has_started)
        return;
    SCOPED(restore_signals) __attribute__((unused)) uint64_t mask = block_signals();
    struct __kernel_timespec now;
    SYS(clock_gettime, CLOCK_REALTIME, &now);
    process->started = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    process->first_pid = SYS(getpid);
    resolve_path(process);
    process->has_started = true;
    if (descriptor.huge_code)
        SYS(madvise, loaded(descriptor.huge_code), descriptor.self - descriptor.huge_code,
            MADV_HUGEPAGE);
    share_counters(process);
    choose_owner(stack);
}

// A child that starts another program leaves its counts to the first process, if that is still
// there: shells and compilers start very many.
static void leave(bool execs)
{
    const struct process *process = loaded(descriptor.process);
    struct family *family = loaded(descriptor.family);
    long pid = SYS(getpid);
    if (pid == process->first_pid || !process->has_started)
        __atomic_store_n(&family->first_has_left, true, __ATOMIC_SEQ_CST);
    else if (process->is_watched ||
             (execs && !__atomic_load_n(&family->first_has_left, __ATOMIC_SEQ_CST)))
        return;
    SCOPED(restore_signals) __attribute__((unused)) uint64_t mask = block_signals();
    save_counts(pid, false);
}

// The C library calls this after all else, even the destructors of the program's libraries.
static void finish_program(void)
{
    struct process *process = loaded(descriptor.process);
    process->finishes_later = true;
    process->loader_finish();
    leave(false);
}

struct start start_program(void (*loader_finish)(void), uintptr_t stack)
{
    struct process *process = loaded(descriptor.process);
    start(stack);
    process->loader_finish = loader_finish;
    return (struct start){loaded(descriptor.next_start), loader_finish ? finish_program : NULL};
}

void start_library(int argc, char **argv, char **environment)
{
    start(find_first_stack());
    if (descriptor.next_start)
        ((void (*)(int, char **, char **))loaded(descriptor.next_start))(argc, argv, environment);
}

void finish_file(void)
{
    const struct process *process = loaded(descriptor.process);
    if (descriptor.next_finish)
        ((void (*)(void))loaded(descriptor.next_finish))();
    if (!process->finishes_later)
        leave(false);
}

void note(uint32_t site, uintptr_t value)
{
    if (site > HW_SITE_EXEC) {
        count_target(site, value);
        return;
    }
    int number = site == HW_SITE_SYSCALL ? (int)value : -1;
    if (site == HW_SITE_EXEC || number == __NR_execve || number == __NR_execveat)
        leave(true);
    else if (site == HW_SITE_EXIT || number == __NR_exit_group ||
             (number == __NR_exit && SYS(gettid) == SYS(getpid)))
        leave(false);
}
