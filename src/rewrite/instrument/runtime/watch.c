// The watcher saves the counts of a program that runs long, or that ends by being killed. The
// program must not notice it, so it is nobody's child and holds none of the program's files.
#include "rewrite/instrument/runtime/runtime.h"

#include <linux/prctl.h>
#include <linux/resource.h>
#include <linux/shm.h>
#include <linux/time_types.h>
#include <linux/wait.h>

enum { LOOKS_IN_A_SECOND = 20 };

static void close_all_files(void)
{
    struct rlimit64 limit;
    if (SYS(close_range, 0, ~0u) < 0 && SYS(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0)
        for (uint64_t fd = 0; fd < limit.rlim_cur; fd++) // before Linux 5.9
            SYS(close, fd);
}

// The kernel counts who has the segment attached, however forks come and go.
static bool is_in_use(long segment)
{
    struct shmid64_ds status;
    return SYS(shmctl, segment, IPC_STAT, &status) == 0 && status.shm_nattch > 1;
}

static void watch(long segment)
{
    const struct process *process = loaded(descriptor.process);
    SYS(prctl, PR_SET_NAME, "hotweld-watcher");
    for (uint64_t looks = 1; is_in_use(segment); looks++) {
        if (looks % ((uint64_t)descriptor.interval * LOOKS_IN_A_SECOND) == 0)
            save_counts(process->first_pid, descriptor.keeps_last_interval);
        SYS(nanosleep, (&(struct __kernel_timespec){0, 1000000000 / LOOKS_IN_A_SECOND}));
    }
    if (has_counts()) // else the file may have been used and removed already
        save_counts(process->first_pid, false);
}

// The process in between ends without a signal. The watcher keeps all signals blocked.
bool start_watcher(long segment)
{
    long between = SYS(clone, 0);
    if (between == 0) {
        SYS(setsid);
        close_all_files();
        long watcher = SYS(clone, 0);
        if (watcher == 0)
            watch(segment);
        SYS(exit_group, watcher < 0);
    }
    int status = 1;
    return between > 0 && SYS(wait4, between, &status, __WALL) == between && status == 0;
}
