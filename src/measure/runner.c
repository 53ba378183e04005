#include "measure/runner.h"

#include "base/remedy.h"

#include <math.h>
#include <sys/wait.h>

enum { SHOWN_LINES = 5, SHOWN_BYTES = 600, SHOWN_COLUMNS = 100 };
enum { REPEATS = 2 }; // of the first contender, to see whether its output varies by itself

static const double SHORTEST_RUN = 0.005; // below it, starting a process is most of the time

hw_error *hw_runner_open(struct hw_runner *runner)
{
    const struct hw_race_options *options = runner->options;
    runner->run = HW_NEED(hw_timed_run_new());
    runner->expected = HW_NEED(hw_timed_run_new());
    runner->checks_output = runner->checks_errors = !options->ignores_output && !options->pattern;
    return options->pattern ? hw_figure_compile(&runner->figure, options->pattern) : NULL;
}

void hw_runner_close(struct hw_runner *runner)
{
    hw_timed_run_free(runner->run);
    hw_timed_run_free(runner->expected);
    hw_figure_free(&runner->figure);
}

static const char *describe_status(int status, struct hw_buf *text)
{
    if (WIFSIGNALED(status))
        hw_buf_printf(text, "was killed by signal %d (%s)", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    else
        hw_buf_printf(text, "exited with status %d", WEXITSTATUS(status));
    return hw_buf_text(text);
}

// Continues a message with the last lines of a stream.
static const char *last_words(const struct hw_printed *printed, struct hw_buf *text)
{
    const char *end = printed->tail + printed->size;
    end -= printed->size && end[-1] == '\n';
    const char *start = end, *limit = end - HW_MIN(end - printed->tail, SHOWN_BYTES);
    for (unsigned lines = 0; start > limit && (start[-1] != '\n' || ++lines < SHOWN_LINES);)
        start--;
    if (start < end)
        hw_buf_puts(text, "; it ended with:\n  ");
    for (; start < end; start++)
        hw_buf_printf(text, *start == '\n' ? "\n  " : "%c", *start);
    return hw_buf_text(text);
}

static const struct hw_printed *complaint_of(const struct hw_timed_run *run)
{
    return run->err.size ? &run->err : &run->out;
}

static hw_error *check_success(const char *name, const struct hw_timed_run *run)
{
    HW_SCOPED(hw_buf_free) struct hw_buf status = {0}, words = {0};
    if (!run->wait_status)
        return NULL;
    return hw_fail(HW_ERR_MISMATCH, "no verdict: %s %s%s", name,
                   describe_status(run->wait_status, &status),
                   last_words(complaint_of(run), &words));
}

static hw_error *launch(struct hw_runner *runner, const struct hw_contender *contender)
{
    if (runner->options->prepare) {
        const char *shell[] = {"/bin/sh", "-c", runner->options->prepare, NULL};
        HW_TRY(hw_launch(&(struct hw_launch){shell}, runner->interrupts, runner->run));
        HW_TRY(check_success("the preparing command", runner->run));
    }
    HW_TRY(hw_launch(&contender->launch, runner->interrupts, runner->run));
    if (runner->run->left_processes && !runner->has_warned)
        hw_warn(runner->env, "%s leaves processes running; they are ended after each run",
                contender->name);
    runner->has_warned |= runner->run->left_processes;
    return NULL;
}

static hw_error *check_status(const struct hw_runner *runner, unsigned side)
{
    const struct hw_timed_run *run = runner->run;
    int expected = runner->expected->wait_status;
    const char *name = runner->contenders[side].name;
    if (side == 0 && !runner->options->ignores_failure)
        return hw_suggest(HW_REMEDY_IGNORE_FAILURE, check_success(name, run));
    if (run->wait_status == expected)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf now = {0}, before = {0}, words = {0};
    return hw_fail(HW_ERR_MISMATCH, "no verdict: the exit status changed: %s %s, but %s %s%s",
                   runner->contenders[0].name, describe_status(expected, &before),
                   side ? name : "later it", describe_status(run->wait_status, &now),
                   last_words(complaint_of(run), &words));
}

// Continues a message with a line in which two streams differ, if their ends show one.
static void put_difference(const struct hw_printed *old, const struct hw_printed *new,
                           struct hw_buf *text)
{
    if (HW_MAX(old->size, new->size) >= sizeof old->tail / 4)
        return; // they may have been cut at different places
    size_t line = 1, start = 0, at = 0;
    for (; old->tail[at] == new->tail[at] && old->tail[at]; at++)
        if (old->tail[at] == '\n')
            line++, start = at + 1;
    if (at - start > SHOWN_COLUMNS / 2)
        start = at - SHOWN_COLUMNS / 2;
    hw_buf_printf(text, ", first in line %zu:", line);
    for (int i = 0; i < 2; i++) {
        const char *shown = (i ? new : old)->tail + start;
        hw_buf_printf(text, "\n  %c %.*s", "-+"[i],
                      (int)HW_MIN(strcspn(shown, "\n"), SHOWN_COLUMNS), shown);
    }
}

static const struct hw_printed *stream_of(const struct hw_timed_run *run, bool is_err)
{
    return is_err ? &run->err : &run->out;
}

// Standard error often holds times and the like, so it counts only while it is steady.
static hw_error *check_stream(struct hw_runner *runner, unsigned side, bool is_err)
{
    const struct hw_printed *expected = stream_of(runner->expected, is_err);
    if (stream_of(runner->run, is_err)->hash == expected->hash)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf where = {0};
    put_difference(expected, stream_of(runner->run, is_err), &where);
    const struct hw_contender *both = runner->contenders;
    bool varies = side == 0;
    for (unsigned i = 0; i < REPEATS && !varies; i++) {
        HW_TRY(launch(runner, &both[0]));
        varies = stream_of(runner->run, is_err)->hash != expected->hash;
    }
    if (varies && is_err) {
        runner->checks_errors = false;
        return NULL;
    }
    if (varies) {
        where.size = 0;
        put_difference(expected, stream_of(runner->run, is_err), &where);
        return hw_suggest(HW_REMEDY_IGNORE_OUTPUT | HW_REMEDY_FIGURE,
                          hw_fail(HW_ERR_MISMATCH,
                                  "no verdict: %s prints something new each time, so its results "
                                  "cannot be checked; two runs differ%s",
                                  both[0].name, hw_buf_text(&where)));
    }
    return hw_suggest(both[1].launch.overlay ? 0 : HW_REMEDY_IGNORE_OUTPUT,
                      hw_fail(HW_ERR_MISMATCH,
                              "no verdict: the output changed: the standard %s of %s differs from "
                              "that of %s%s",
                              is_err ? "error" : "output", both[1].name, both[0].name,
                              hw_buf_text(&where)));
}

static hw_error *read_metric(const struct hw_runner *runner, unsigned side, double *value)
{
    const struct hw_timed_run *run = runner->run;
    const struct hw_race_options *options = runner->options;
    if (!options->pattern) {
        bool is_cpu = options->metric == HW_CPU_TIME;
        *value = fmax(is_cpu ? run->user_seconds + run->system_seconds : run->seconds, 1e-6);
        return NULL;
    }
    *value = hw_figure_find(&runner->figure, run->out.tail);
    if (isnan(*value))
        *value = hw_figure_find(&runner->figure, run->err.tail);
    if (*value > 0 && isfinite(*value))
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf words = {0};
    return hw_fail(HW_ERR_MISMATCH, "no verdict: '%s' finds no number above 0 in what %s prints%s",
                   options->pattern, runner->contenders[side].name,
                   last_words(run->out.size ? &run->out : &run->err, &words));
}

hw_error *hw_runner_run(struct hw_runner *runner, unsigned side, double *value)
{
    HW_TRY(launch(runner, &runner->contenders[side]));
    if (!runner->has_expected)
        *runner->expected = *runner->run;
    runner->has_expected = true;
    HW_TRY(check_status(runner, side));
    HW_TRY(read_metric(runner, side, value));
    if (runner->checks_output)
        HW_TRY(check_stream(runner, side, false));
    return runner->checks_errors ? check_stream(runner, side, true) : NULL;
}

hw_error *hw_runner_run_aside(struct hw_runner *runner, const struct hw_contender *other)
{
    HW_TRY(launch(runner, other));
    return runner->options->ignores_failure ? NULL : check_success(other->name, runner->run);
}

hw_error *hw_runner_check_length(const struct hw_runner *runner, double seconds)
{
    const struct hw_race_options *options = runner->options;
    if (seconds >= SHORTEST_RUN || options->allows_short || options->pattern)
        return NULL;
    return hw_suggest(HW_REMEDY_ALLOW_SHORT,
                      hw_fail(HW_ERR_UNSUPPORTED,
                              "no verdict: a run takes %.1f ms, which is too short to measure; "
                              "give it more work, so that it takes %g ms or more",
                              1000 * seconds, 1000 * SHORTEST_RUN));
}
