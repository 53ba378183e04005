#include "trace/perf/file/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

static hw_error *spawn(struct hw_inject *inject, const char *const *arguments, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    errno = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (errno == 0)
        errno = posix_spawnp(&inject->child, "perf", &actions, NULL, (char **)arguments, environ);
    hw_error *error =
        errno ? hw_fail_errno("decoding a trace needs perf, which cannot be run") : NULL;
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

hw_error *hw_inject_start(struct hw_inject *inject, const char *path, const char *itrace)
{
    HW_SCOPED(hw_buf_free) struct hw_buf option = {0};
    hw_buf_printf(&option, "--itrace=%s", itrace);
    hw_buf_printf(&inject->name, "%s, as decoded by perf inject", path);
    HW_TRY(hw_buf_check(&option));
    // Without -f, perf refuses a file that it may read but that belongs to another user.
    const char *arguments[] = {"perf", "inject", "-f", hw_buf_text(&option), "-i", path,
                               "-o",   "-",      NULL};

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hw_fail_errno("cannot make a pipe");
    hw_error *error = spawn(inject, arguments, ends[1]);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return error;
    }
    return hw_input_from_fd(hw_buf_text(&inject->name), ends[0], &inject->output);
}

hw_error *hw_inject_finish(struct hw_inject *inject, hw_error *error)
{
    bool gave_up = inject->child && !(inject->output && inject->output->at_end);
    hw_input_close(inject->output);
    if (gave_up)
        kill(inject->child, SIGKILL);
    int status = 0;
    if (inject->child)
        TEMP_FAILURE_RETRY(waitpid(inject->child, &status, 0));
    if (status != 0 && !gave_up) {
        hw_error_free(error);
        error = hw_fail(HW_ERR_FORMAT, "%s: perf %s %d; its own message says why",
                        hw_buf_text(&inject->name),
                        WIFEXITED(status) ? "failed with status" : "was killed by signal",
                        WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    }
    hw_buf_free(&inject->name);
    return error;
}
