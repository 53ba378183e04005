#include "record/hardware.h"

#include "base/buf.h"
#include "record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    INSTRUCTIONS_PER_STACK = 256, // 32 taken branches
    USUAL_RATE = 32,              // comes to perf's own default
};

bool hw_has_branch_hardware(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_HARDWARE,
        .size = sizeof attr,
        .config = PERF_COUNT_HW_CPU_CYCLES,
        .sample_period = 1000000,
        .sample_type = PERF_SAMPLE_BRANCH_STACK,
        .branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
    HW_SCOPED(hw_fd_close)
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd >= 0;
}

static hw_error *run(const char *const *words, const int *streams, int *wait_status)
{
    HW_SCOPED(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; streams && fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    pid_t pid;
    if ((errno = posix_spawnp(&pid, words[0], &actions, NULL, (char *const *)words, environ)))
        return hw_fail_errno("cannot run perf, from the package linux-perf or linux-tools");
    TEMP_FAILURE_RETRY(waitpid(pid, wait_status, 0));
    return NULL;
}

static hw_error *try_perf(const char *const *words)
{
    HW_SCOPED(hw_fd_close) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int status = 0;
    HW_TRY(run(words, (int[]){null, null, null}, &status));
    return status ? hw_fail(HW_ERR_SYSTEM,
                            "cannot run perf: `perf %s` fails; install the "
                            "linux-tools package of this kernel",
                            words[1])
                  : NULL;
}

hw_error *hw_perf_check(void)
{
    return try_perf((const char *[]){"perf", "--version", NULL});
}

// perf leaves the table of build-ids out of a compressed file, so the mappings must have them.
static bool can_compress(void)
{
    HW_AUTO(hw_error_free)
    hw_error *error =
        try_perf((const char *[]){"perf", "record", "-z", "--buildid-mmap", "--dry-run", NULL});
    return !error;
}

static hw_error *add(struct hw_perf_command *perf, const char *first, const char *second)
{
    HW_TRY(hw_vec_push(&perf->words, first));
    return hw_vec_push(&perf->words, HW_NEED(second));
}

static hw_error *add_pids(const struct hw_record_options *options, struct hw_perf_command *perf)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec pids = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf list = {0};
    HW_TRY(hw_targets_list(options, &pids));
    HW_EACH (pid, &pids)
        if ((pid_t)*pid != getpid())
            hw_buf_printf(&list, list.size ? ",%u" : "%u", *pid);
    if (!list.size)
        return hw_fail(HW_ERR_SYSTEM, "there is no process to record");
    return add(perf, "-p", hw_arena_string(&perf->arena, list.data, list.size));
}

hw_error *hw_perf_command(const struct hw_record_options *options, struct hw_perf_command *perf)
{
    HW_TRY(add(perf, "perf", "record"));
    HW_TRY(add(perf, "-e", "cycles:u"));
    HW_TRY(add(perf, "-j", "any,u"));
    HW_TRY(add(perf, "-o", options->output));
    uint64_t instructions =
        (uint64_t)(options->rate ?: USUAL_RATE) * (options->burst ?: HW_USUAL_BURST);
    uint64_t frequency = HW_MAX(instructions / INSTRUCTIONS_PER_STACK, 1);
    if (options->rate || options->burst)
        HW_TRY(add(perf, "-F", hw_arena_printf(&perf->arena, "%" PRIu64, frequency)));
    if (!options->is_uncompressed && can_compress())
        HW_TRY(add(perf, "-z", "--buildid-mmap"));
    if (options->is_quiet)
        HW_TRY(hw_vec_push(&perf->words, "-q"));
    if (!options->command)
        HW_TRY(add_pids(options, perf));
    if (options->command || options->duration)
        HW_TRY(hw_vec_push(&perf->words, "--"));
    if (options->duration)
        HW_TRY(add(perf, "sleep", hw_arena_printf(&perf->arena, "%g", options->duration)));
    for (const char *const *word = options->command; word && *word; word++)
        HW_TRY(hw_vec_push(&perf->words, *word));
    return hw_vec_push(&perf->words, NULL);
}

void hw_perf_command_free(struct hw_perf_command *perf)
{
    hw_vec_free(&perf->words);
    hw_arena_free(&perf->arena);
}

hw_error *hw_perf_record(const struct hw_record_options *options, struct hw_record_outcome *outcome)
{
    HW_SCOPED(hw_perf_command_free) struct hw_perf_command perf = {0};
    *outcome = (struct hw_record_outcome){0};
    HW_TRY(hw_perf_command(options, &perf));
    return run(perf.words.at, options->streams, &outcome->wait_status);
}
