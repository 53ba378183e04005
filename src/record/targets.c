#include "record/targets.h"

#include "record/cgroup.h"
#include "record/proc.h"

#include <errno.h>

struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent, tid;
};

void hw_targets_free(struct hw_targets *targets)
{
    hw_ticker_close(&targets->ticker);
    hw_known_files_free(&targets->files);
    hw_map_free(&targets->is_known);
    hw_vec_free(&targets->exits);
}

static bool is_known(const struct hw_targets *targets, uint32_t tid)
{
    return hw_map_get(&targets->is_known, tid) == true;
}

static hw_error *note_task(struct hw_targets *targets, const struct task_record *task)
{
    bool is_fork = task->header.type == PERF_RECORD_FORK;
    HW_TRY(hw_map_set(&targets->is_known, task->tid, is_fork));
    return is_fork || task->tid != task->pid ? NULL : hw_vec_push(&targets->exits, task->pid);
}

static hw_error *take_record(void *context, const struct perf_event_header *record)
{
    struct hw_targets *targets = context;
    const struct hw_stamp *stamp = (const void *)(record + 1);
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        targets->on_tick(targets->context, (pid_t)stamp->pid, (pid_t)stamp->tid);
        return NULL;
    case PERF_RECORD_LOST:
        targets->lost_records += ((const uint64_t *)(record + 1))[1];
        return NULL;
    case PERF_RECORD_MMAP2:
        return hw_describe_mapping(targets->writer, &targets->files, record);
    case PERF_RECORD_COMM: // after an exec, a thread may have the id of one that has just ended
        hw_writer_add_record(targets->writer, record);
        return hw_map_set(&targets->is_known, stamp->tid, true);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        hw_writer_add_record(targets->writer, record);
        return note_task(targets, (const void *)record);
    default:
        return NULL;
    }
}

// A thread that has inherited events must not get them twice, so the kernel's reports are read
// after each listing. The mappings are listed last, so that none falls in between.
static hw_error *follow_process(struct hw_targets *targets, pid_t pid, int *refusal)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec tids = {0};
    uint64_t time =
        targets->has_begun ? hw_time(CLOCK_MONOTONIC) : 0; // as perf marks old processes
    *refusal = ESRCH;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        tids.count = 0;
        HW_TRY(hw_list_threads(pid, &tids));
        HW_TRY(hw_ticker_drain(&targets->ticker, take_record, targets));
        HW_EACH (tid, &tids) {
            if (is_known(targets, *tid))
                continue;
            int thread_refusal;
            HW_TRY(hw_ticker_follow(&targets->ticker, (pid_t)*tid, false, &thread_refusal));
            HW_TRY(hw_map_set(&targets->is_known, *tid, thread_refusal != ESRCH));
            has_grown |= !thread_refusal;
            if (*refusal && thread_refusal != ESRCH)
                *refusal = thread_refusal;
        }
    }
    return *refusal ? NULL
                    : hw_describe_process(targets->writer, &targets->files, pid, &tids, time);
}

// The kernel takes the events from a process that gains privileges, and reports that as its exit.
static hw_error *follow_again_if_privileged(struct hw_targets *targets, pid_t pid)
{
    struct hw_thread_status status;
    int refusal;
    if (!hw_runs_privileged_program(pid) || !hw_thread_status(pid, &status))
        return NULL;
    HW_TRY(follow_process(targets, pid, &refusal));
    if (refusal && geteuid() != 0 && !*targets->privileged_name)
        memcpy(targets->privileged_name, status.name, sizeof status.name);
    return NULL;
}

hw_error *hw_targets_update(struct hw_targets *targets)
{
    HW_TRY(hw_ticker_drain(&targets->ticker, take_record, targets));
    targets->has_begun = true;
    while (targets->exits.count)
        HW_TRY(
            follow_again_if_privileged(targets, (pid_t)targets->exits.at[--targets->exits.count]));
    return NULL;
}

static hw_error *add_descendants(hw_u32_vec *pids)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec all = {0};
    HW_SCOPED(hw_vec_free) hw_u32_vec parents = {0};
    HW_TRY(hw_list_processes(&all));
    HW_EACH (pid, &all) {
        struct hw_thread_status status = {0};
        hw_thread_status((pid_t)*pid, &status);
        HW_TRY(hw_vec_push(&parents, (uint32_t)status.parent));
    }
    for (size_t done = 0; done < pids->count; done++)
        for (size_t i = 0; i < all.count; i++)
            if (parents.at[i] == pids->at[done]) {
                parents.at[i] = HW_NONE;
                HW_TRY(hw_vec_push(pids, all.at[i]));
            }
    return NULL;
}

hw_error *hw_targets_list(const struct hw_record_options *options, hw_u32_vec *pids)
{
    HW_TRY(hw_vec_append(pids, options->pids, options->pid_count));
    if (pids->count)
        HW_TRY(add_descendants(pids));
    return options->cgroups ? hw_cgroup_list(options->cgroups, pids) : NULL;
}

// A process may fork before it is followed, so the list is made again until it has nothing new.
hw_error *hw_targets_follow(struct hw_targets *targets, const struct hw_record_options *options)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        HW_SCOPED(hw_vec_free) hw_u32_vec pids = {0};
        HW_TRY(hw_targets_list(options, &pids));
        HW_EACH (pid, &pids) {
            int refusal;
            if (is_known(targets, *pid) || (pid_t)*pid == getpid())
                continue;
            HW_TRY(follow_process(targets, (pid_t)*pid, &refusal));
            targets->foreign_count += refusal == EACCES;
            has_grown |= !refusal;
        }
    }
    return NULL;
}

bool hw_targets_warn_of_gaps(const struct hw_targets *targets, const struct hw_env *env)
{
    if (*targets->privileged_name)
        hw_warn(env,
                "%s is a privileged program, so it is not recorded, nor is what it started; only "
                "root can record it",
                targets->privileged_name);
    if (targets->foreign_count)
        hw_warn(env,
                "%u of the processes are not recorded: they belong to other users, or are "
                "undumpable; record as root",
                targets->foreign_count);
    if (targets->lost_records)
        hw_warn(env,
                "the kernel dropped %" PRIu64 " records while the recorder waited for a CPU; "
                "some mappings may be missing",
                targets->lost_records);
    return *targets->privileged_name || targets->foreign_count;
}
