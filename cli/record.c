#include "record/record.h"
#include "base/arena.h"
#include "base/output.h"
#include "cli.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum method { AUTOMATIC, HARDWARE, EMULATION };
enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 }; // a shell's exit statuses

static const uint64_t NOT_GIVEN = UINT64_MAX;

struct request {
    const char *output;
    uint64_t pid, rate, burst;
    double duration;
    enum method method;
};

static hw_error *check_request(const struct cli *cli, const struct request *request)
{
    if (!request->pid)
        HW_TRY(cli_expect_operands(cli, 1, SIZE_MAX, "the command to record, or --pid,"));
    else if (cli->operands.count)
        return hw_fail(HW_ERR_USAGE, "give either a command or --pid, not both");
    if (request->pid > INT_MAX)
        return hw_fail(HW_ERR_USAGE, "--pid: %" PRIu64 " is not a process id", request->pid);
    if (request->duration && !request->pid)
        return hw_fail(HW_ERR_USAGE, "--duration needs --pid; to limit a command, record "
                                     "`timeout SECONDS COMMAND`");
    if (request->duration < 0 || request->duration > INT_MAX)
        return hw_fail(HW_ERR_USAGE, "--duration must be a positive number of seconds");
    if (request->rate != NOT_GIVEN && (!request->rate || request->rate > HW_MAX_RATE))
        return hw_fail(HW_ERR_USAGE, "--rate must be between 1 and %d", HW_MAX_RATE);
    if (request->burst != NOT_GIVEN && (!request->burst || request->burst > HW_MAX_BURST))
        return hw_fail(HW_ERR_USAGE, "--burst must be between 1 and %d", HW_MAX_BURST);
    return request->pid ? NULL : hw_output_check_distinct(request->output, cli->operands.at[0]);
}

static hw_error *add_words(cli_words *words, const char *first, const char *second)
{
    HW_TRY(hw_vec_push(words, first));
    return hw_vec_push(words, second);
}

static hw_error *make_perf_command(const struct cli *cli, const struct request *request,
                                   struct hw_arena *arena, cli_words *words)
{
    HW_TRY(add_words(words, "perf", "record"));
    HW_TRY(add_words(words, "-e", "cycles:u"));
    HW_TRY(add_words(words, "-j", "any,u"));
    HW_TRY(add_words(words, "-o", request->output));
    if (request->rate != NOT_GIVEN)
        HW_TRY(add_words(words, "-F", HW_NEED(hw_arena_printf(arena, "%" PRIu64, request->rate))));
    if (request->pid)
        HW_TRY(add_words(words, "-p", HW_NEED(hw_arena_printf(arena, "%" PRIu64, request->pid))));
    if (cli->quiet)
        HW_TRY(hw_vec_push(words, "-q"));
    if (request->duration || !request->pid)
        HW_TRY(hw_vec_push(words, "--"));
    if (request->duration)
        HW_TRY(add_words(words, "sleep", HW_NEED(hw_arena_printf(arena, "%g", request->duration))));
    return hw_vec_append(words, cli->operands.at, cli->operands.count + 1);
}

// Becomes `perf record`, so it returns only on failure.
static hw_error *run_perf(struct cli *cli, const struct request *request)
{
    HW_SCOPED(hw_arena_free) struct hw_arena arena = {0};
    HW_SCOPED(hw_vec_free) cli_words words = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf line = {0};
    HW_TRY(make_perf_command(cli, request, &arena, &words));
    for (const char **word = words.at; *word; word++)
        hw_buf_printf(&line, " %s", *word);
    cli_say(cli, "recording with branch hardware:%s", hw_buf_text(&line));
    execvp(words.at[0], (char *const *)words.at);
    return hw_fail(HW_ERR_SYSTEM, "cannot run perf: %s; install it (linux-perf, or linux-tools)",
                   strerror(errno));
}

static void summarize(struct cli *cli, const char *output, const struct hw_record_tally *counts)
{
    uint64_t bursts = 0;
    for (unsigned i = 0; i < HW_HALT_COUNT; i++)
        bursts += counts->bursts[i];
    cli_say(cli, "recorded %" PRIu64 " branches in %" PRIu64 " bursts to %s", counts->branches,
            bursts, output);
    if (bursts != counts->bursts[HW_RUNNING])
        cli_say(cli,
                "bursts that ended early: %.1f%% at a system call, %.1f%% at an unknown value, "
                "%.1f%% at unreadable memory",
                hw_percent(counts->bursts[HW_HALT_SYSTEM], bursts),
                hw_percent(counts->bursts[HW_HALT_UNKNOWN], bursts),
                hw_percent(counts->bursts[HW_HALT_FAULT], bursts));
    if (!counts->branches)
        hw_warn(&cli->env, "the recording is empty; give the program more work, or raise --rate");
}

// Ends as the command did, but without a core dump that would replace its own.
static void end_like(struct cli *cli, int wait_status)
{
    cli->status = WEXITSTATUS(wait_status);
    if (!WIFSIGNALED(wait_status))
        return;
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(wait_status), SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    raise(WTERMSIG(wait_status));
    cli->status = 128 + WTERMSIG(wait_status); // the first process of a container outlives that
}

static hw_error *emulate(struct cli *cli, const struct request *request)
{
    const struct hw_record_options options = {
        .output = request->output,
        .command = request->pid ? NULL : cli->operands.at,
        .pid = (pid_t)request->pid,
        .duration = request->duration,
        .rate = request->rate == NOT_GIVEN ? 0 : (unsigned)request->rate,
        .burst = request->burst == NOT_GIVEN ? 0 : (unsigned)request->burst,
    };
    struct hw_record_outcome outcome;
    HW_AUTO(hw_error_free) hw_error *error = hw_record(&options, &cli->env, &outcome);
    if (outcome.exec_errno) {
        cli_say_error(cli, error);
        cli->status = outcome.exec_errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    } else if (error) {
        return HW_TAKE(error);
    } else {
        signal(SIGPIPE, SIG_IGN); // whoever reads the summary may have left with the command
        summarize(cli, request->output, &outcome.counts);
        end_like(cli, outcome.wait_status);
    }
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    struct request request = {.output = "perf.data", .rate = NOT_GIVEN, .burst = NOT_GIVEN};
    const struct cli_flag flags[] = {
        CLI_TEXT("o output", "FILE", &request.output, "the recording (default: perf.data)"),
        CLI_NUMBER("p pid", "N", &request.pid, "record a running process instead of a command"),
        CLI_REAL("duration", "SECONDS", &request.duration, "with --pid: stop after this time"),
        CLI_NUMBER("F rate", "N", &request.rate,
                   "bursts for each second of CPU (default: by their cost)"),
        CLI_NUMBER("burst", "N", &request.burst, "instructions in a burst (default: about 32000)"),
        CLI_CHOICE("method", "auto|hardware|emulate", &request.method,
                   "auto uses branch hardware where there is some"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(check_request(cli, &request));
    if (request.method == HARDWARE)
        return run_perf(cli, &request);
    if (request.method == AUTOMATIC && hw_has_branch_hardware()) {
        HW_AUTO(hw_error_free) hw_error *error = run_perf(cli, &request);
        hw_warn(&cli->env, "%s; emulating instead", error->message);
    }
    return emulate(cli, &request);
}

const struct cli_command cli_record = {
    .name = "record",
    .summary = "record a program's branches, with or without branch hardware",
    .usage = "[-o OUT.data] -- COMMAND...  or  --pid N [--duration SECONDS]",
    .details = "Writes a perf.data with branch stacks for an unmodified program, its threads and\n"
               "its children. Where the CPU records branches, this runs `perf record`. Elsewhere\n"
               "it stops a thread now and then, and emulates a burst of its next instructions.\n"
               "The exit status is the command's.",
    .example = "hotweld record -o server.data -- ./server --benchmark",
    .runs_program = 1,
    .run = run,
};
