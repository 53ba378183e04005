// What the user is told along the way: summaries, warnings, errors, progress and stage times.
#include "cli.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

static const double QUIET_SECONDS = 0.5; // a shorter run shows no progress
static const double PROGRESS_INTERVAL = 0.1;

static struct timespec now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time;
}

static double seconds_since(struct timespec start)
{
    struct timespec end = now();
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9;
}

static void erase_progress(struct cli *cli)
{
    if (cli->shows_progress)
        fputs("\r\033[K", stderr);
    cli->shows_progress = false;
}

// Messages quote names and paths from the inputs, which must not steer the terminal.
static void put_line(struct cli *cli, FILE *stream, const char *prefix, const char *message)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_AUTO(free) char *lines = strdup(message);
    for (char *rest = lines; rest;) {
        hw_put_printable(&text, strsep(&rest, "\n"));
        hw_buf_putc(&text, '\n');
    }
    erase_progress(cli);
    fprintf(stream, "%s%s", prefix, !lines || text.failed ? "out of memory\n" : hw_buf_text(&text));
}

void cli_say(struct cli *cli, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message;
    if (!cli->quiet && vasprintf(&message, format, args) >= 0) {
        put_line(cli, cli->summary, "", message);
        free(message);
    }
    va_end(args);
}

void cli_say_error(struct cli *cli, const hw_error *error)
{
    put_line(cli, stderr, "hotweld: error: ", error->message);
    cli_say_hints(cli, error->remedies);
}

hw_error *cli_flush(void)
{
    return fflush(stdout) || ferror(stdout) ? hw_fail_errno("cannot write standard output") : NULL;
}

static void on_warning(void *cli, const char *message)
{
    put_line(cli, stderr, "hotweld: warning: ", message);
}

static void on_hint(void *cli, unsigned remedies)
{
    cli_say_hints(cli, remedies);
}

static void on_progress(void *user, const char *what, uint64_t done, uint64_t total)
{
    struct cli *cli = user;
    if (cli->quiet || seconds_since(cli->started) < QUIET_SECONDS ||
        seconds_since(cli->progress_shown) < PROGRESS_INTERVAL)
        return;
    static const char full[] = "####################";
    const int width = sizeof full - 1;
    double percent = hw_percent(done, total);
    if (total)
        fprintf(stderr, "\r\033[K[%-*.*s] %3.0f%%  %s", width, (int)(percent * width / 100), full,
                percent, what);
    else
        fprintf(stderr, "\r\033[K%s: %" PRIu64 " MB", what, done / 1000000);
    cli->shows_progress = true;
    cli->progress_shown = now();
}

static void on_stage_done(void *user, const char *stage)
{
    struct cli *cli = user;
    erase_progress(cli);
    if (cli->times_stages)
        fprintf(stderr, "%8.1f ms  %s\n", 1000 * seconds_since(cli->stage_started), stage);
    cli->stage_started = now();
}

void cli_terminal_init(struct cli *cli)
{
    cli->summary = stderr;
    cli->started = cli->stage_started = now();
    cli->env = (struct hw_env){
        .user = cli,
        .warn = on_warning,
        .hint = on_hint,
        .progress = isatty(STDERR_FILENO) ? on_progress : NULL,
        .stage_done = on_stage_done,
    };
}
