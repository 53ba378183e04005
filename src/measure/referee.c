#include "measure/referee.h"

#include "base/remedy.h"

#include <math.h>
#include <sys/wait.h>

enum { SHOWN_LINES = 5, SHOWN_BYTES = 600, SHOWN_COLUMNS = 100 };
enum { REPEATS = 2 }; // of the first contender, to see whether its output varies by itself

static const double SHORTEST_RUN = 0.005; // below it, starting a process is most of the time

hw_error *hw_referee_open(struct hw_referee *referee)
{
    const struct hw_race_options *options = referee->options;
    referee->run = HW_NEED(hw_timed_run_new());
    referee->expected = HW_NEED(hw_timed_run_new());
    referee->checks_output = referee->checks_errors = !options->ignores_output && !options->pattern;
    return options->pattern ? hw_figure_compile(&referee->figure, options->pattern) : NULL;
}

void hw_referee_close(struct hw_referee *referee)
{
    hw_timed_run_free(referee->run);
    hw_timed_run_free(referee->expected);
    hw_figure_free(&referee->figure);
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

static hw_error *launch(struct hw_referee *referee, const struct hw_contender *contender)
{
    if (referee->options->prepare) {
        const char *shell[] = {"/bin/sh", "-c", referee->options->prepare, NULL};
        HW_TRY(hw_launch(&(struct hw_launch){shell}, referee->interrupts, referee->run));
        HW_TRY(check_success("the preparing command", referee->run));
    }
    HW_TRY(hw_launch(&contender->launch, referee->interrupts, referee->run));
    if (referee->run->left_processes && !referee->has_warned)
        hw_warn(referee->env, "%s leaves processes running; they are ended after each run",
                contender->name);
    referee->has_warned |= referee->run->left_processes;
    return NULL;
}

static hw_error *check_status(const struct hw_referee *referee, unsigned side)
{
    const struct hw_timed_run *run = referee->run;
    int expected = referee->expected->wait_status;
    const char *name = referee->contenders[side].name;
    if (side == 0 && !referee->options->ignores_failure)
        return hw_suggest(HW_REMEDY_IGNORE_FAILURE, check_success(name, run));
    if (run->wait_status == expected)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf now = {0}, before = {0}, words = {0};
    return hw_fail(HW_ERR_MISMATCH, "no verdict: the exit status changed: %s %s, but %s %s%s",
                   referee->contenders[0].name, describe_status(expected, &before),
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
static hw_error *check_stream(struct hw_referee *referee, unsigned side, bool is_err)
{
    const struct hw_printed *expected = stream_of(referee->expected, is_err);
    if (stream_of(referee->run, is_err)->hash == expected->hash)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf where = {0};
    put_difference(expected, stream_of(referee->run, is_err), &where);
    const struct hw_contender *both = referee->contenders;
    bool varies = side == 0;
    for (unsigned i = 0; i < REPEATS && !varies; i++) {
        HW_TRY(launch(referee, &both[0]));
        varies = stream_of(referee->run, is_err)->hash != expected->hash;
    }
    if (varies && is_err) {
        referee->checks_errors = false;
        return NULL;
    }
    if (varies) {
        where.size = 0;
        put_difference(expected, stream_of(referee->run, is_err), &where);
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

static hw_error *read_metric(const struct hw_referee *referee, unsigned side, double *value)
{
    const struct hw_timed_run *run = referee->run;
    const struct hw_race_options *options = referee->options;
    if (!options->pattern) {
        bool is_cpu = options->metric == HW_CPU_TIME;
        *value = fmax(is_cpu ? run->user_seconds + run->system_seconds : run->seconds, 1e-6);
        return NULL;
    }
    *value = hw_figure_find(&referee->figure, run->out.tail);
    if (isnan(*value))
        *value = hw_figure_find(&referee->figure, run->err.tail);
    if (*value > 0 && isfinite(*value))
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf words = {0};
    return hw_fail(HW_ERR_MISMATCH, "no verdict: '%s' finds no number above 0 in what %s prints%s",
                   options->pattern, referee->contenders[side].name,
                   last_words(run->out.size ? &run->out : &run->err, &words));
}

hw_error *hw_referee_run(struct hw_referee *referee, unsigned side, double *value)
{
    HW_TRY(launch(referee, &referee->contenders[side]));
    if (!referee->has_expected)
        *referee->expected = *referee->run;
    referee->has_expected = true;
    HW_TRY(check_status(referee, side));
    HW_TRY(read_metric(referee, side, value));
    if (referee->checks_output)
        HW_TRY(check_stream(referee, side, false));
    return referee->checks_errors ? check_stream(referee, side, true) : NULL;
}

hw_error *hw_referee_run_aside(struct hw_referee *referee, const struct hw_contender *other)
{
    HW_TRY(launch(referee, other));
    return referee->options->ignores_failure ? NULL : check_success(other->name, referee->run);
}

hw_error *hw_referee_check_length(const struct hw_referee *referee, double seconds)
{
    const struct hw_race_options *options = referee->options;
    if (seconds >= SHORTEST_RUN || options->allows_short || options->pattern)
        return NULL;
    return hw_suggest(HW_REMEDY_ALLOW_SHORT,
                      hw_fail(HW_ERR_UNSUPPORTED,
                              "no verdict: a run takes %.1f ms, which is too short to measure; "
                              "give it more work, so that it takes %g ms or more",
                              1000 * seconds, 1000 * SHORTEST_RUN));
}
