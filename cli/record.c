#include "pipeline/record.h"
#include "base/output.h"
#include "base/text.h"
#include "cli.h"
#include "record/cgroup.h"
#include "record/hardware.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum method { AUTOMATIC, HARDWARE, EMULATION };
enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 }; // a shell's exit statuses

static const uint64_t NOT_GIVEN = UINT64_MAX;

struct request {
    struct hw_record_options options;
    cli_words pid_lists;
    const char *cgroup;
    uint64_t rate, burst;
    enum method method;
    hw_u32_vec pids;
    glob_t cgroups;
};

static void free_request(struct request *request)
{
    hw_vec_free(&request->pid_lists);
    hw_vec_free(&request->pids);
    globfree(&request->cgroups);
}

// Commas or blanks separate them, as pgrep and pidof print them.
static hw_error *parse_pids(const char *list, hw_u32_vec *pids)
{
    static const char separators[] = ", \t\r\n";
    const char *at = list + strspn(list, separators);
    do {
        struct hw_string word = {at, strcspn(at, separators)};
        uint64_t pid;
        if (!hw_parse_decimal(word, &pid) || !pid || pid > INT_MAX)
            return hw_fail(HW_ERR_USAGE, "--pid: '%.*s' is not a process id", (int)word.size, at);
        HW_TRY(hw_vec_push(pids, (uint32_t)pid));
        at += word.size + strspn(at + word.size, separators);
    } while (*at);
    return NULL;
}

static hw_error *check_request(const struct cli *cli, const struct request *request)
{
    bool is_running = request->pid_lists.count || request->cgroup;
    double duration = request->options.duration;
    if (!is_running)
        HW_TRY(cli_expect_operands(cli, 1, SIZE_MAX, "the command to record, or --pid,"));
    else if (cli->operands.count)
        return hw_fail(HW_ERR_USAGE, "give either a command or --pid and --cgroup, not both");
    if (duration && !is_running)
        return hw_fail(HW_ERR_USAGE, "--duration needs --pid or --cgroup; to limit a command, "
                                     "record `timeout SECONDS COMMAND`");
    if (duration < 0 || duration > INT_MAX)
        return hw_fail(HW_ERR_USAGE, "--duration must be a positive number of seconds");
    if (request->rate != NOT_GIVEN && (!request->rate || request->rate > HW_MAX_RATE))
        return hw_fail(HW_ERR_USAGE, "--rate must be between 1 and %d", HW_MAX_RATE);
    if (request->burst != NOT_GIVEN && (!request->burst || request->burst > HW_MAX_BURST))
        return hw_fail(HW_ERR_USAGE, "--burst must be between 1 and %d", HW_MAX_BURST);
    return is_running ? NULL
                      : hw_output_check_distinct(request->options.output, cli->operands.at[0]);
}

static hw_error *complete_options(const struct cli *cli, struct request *request)
{
    struct hw_record_options *options = &request->options;
    HW_EACH (list, &request->pid_lists)
        HW_TRY(parse_pids(*list, &request->pids));
    if (request->cgroup)
        HW_TRY(hw_cgroup_find(request->cgroup, &request->cgroups));
    options->command = cli->operands.count ? cli->operands.at : NULL;
    options->pids = request->pids.at;
    options->pid_count = request->pids.count;
    options->cgroups = request->cgroups.gl_pathv;
    options->rate = request->rate == NOT_GIVEN ? 0 : (unsigned)request->rate;
    options->burst = request->burst == NOT_GIVEN ? 0 : (unsigned)request->burst;
    options->is_quiet = cli->quiet;
    return NULL;
}

// Returns only on failure.
static hw_error *become_perf(struct cli *cli, const struct hw_record_options *options)
{
    HW_SCOPED(hw_perf_command_free) struct hw_perf_command perf = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf line = {0};
    HW_TRY(hw_perf_command(options, &perf));
    for (const char **word = perf.words.at; *word; word++)
        hw_buf_printf(&line, " %s", *word);
    cli_say(cli, "recording with branch hardware:%s", hw_buf_text(&line));
    execvp(perf.words.at[0], (char *const *)perf.words.at);
    return hw_fail_errno("cannot run perf, from the package linux-perf or linux-tools");
}

static void summarize(struct cli *cli, const char *output, const struct hw_record_outcome *outcome)
{
    const struct hw_record_tally *counts = &outcome->counts;
    uint64_t bursts = 0;
    for (unsigned i = 0; i < HW_HALT_COUNT; i++)
        bursts += counts->bursts[i];
    cli_say(cli, "recorded %" PRIu64 " branches in %" PRIu64 " bursts to %s", counts->branches,
            bursts, output);
    if (bursts != counts->bursts[HW_RUNNING])
        cli_say(cli,
                "bursts that ended early: %.1f%% at a system call, %.1f%% at an unknown value, "
                "%.1f%% at unreadable memory",
                hw_percent(counts->bursts[HW_HALT_SYSCALL] + counts->bursts[HW_HALT_UNSUPPORTED],
                           bursts),
                hw_percent(counts->bursts[HW_HALT_UNKNOWN], bursts),
                hw_percent(counts->bursts[HW_HALT_FAULT], bursts));
    uint64_t idle = counts->misses[HW_MISS_IDLE], busy = counts->misses[HW_MISS_BUSY];
    if (idle + busy > bursts / 4)
        cli_say(cli,
                "attempts that led to no burst: %" PRIu64 " as the thread slept or ended, %" PRIu64
                " as the recorder was behind",
                idle, busy);
    if (!counts->branches && !outcome->has_gaps)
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

static hw_error *emulate(struct cli *cli, const struct hw_record_options *options)
{
    struct hw_record_outcome outcome;
    HW_AUTO(hw_error_free) hw_error *error = hw_record(options, &cli->env, &outcome);
    if (outcome.exec_errno) {
        cli_say_error(cli, error);
        cli->status = outcome.exec_errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    } else if (error) {
        return HW_TAKE(error);
    } else {
        signal(SIGPIPE, SIG_IGN); // whoever reads the summary may have left with the command
        summarize(cli, options->output, &outcome);
        end_like(cli, outcome.wait_status);
    }
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(free_request)
    struct request request = {.options.output = "perf.data", .rate = NOT_GIVEN, .burst = NOT_GIVEN};
    struct hw_record_options *options = &request.options;
    const struct cli_flag flags[] = {
        CLI_TEXT("o output", "FILE", &options->output, "the recording (default: perf.data)"),
        CLI_LIST("p pid", "N", &request.pid_lists,
                 "record a running process and its descendants; may be repeated"),
        CLI_TEXT("cgroup", "NAME", &request.cgroup, "record a systemd unit or a container"),
        CLI_REAL("duration", "SECONDS", &options->duration,
                 "with --pid or --cgroup: stop after this time"),
        CLI_SWITCH("no-daemons", &options->ignores_daemons,
                   "stop when the command ends, whatever it leaves running"),
        CLI_NUMBER("F rate", "N", &request.rate,
                   "bursts for each second of CPU (default: by their cost)"),
        CLI_NUMBER("burst", "N", &request.burst, "instructions in a burst (default: about 32000)"),
        CLI_SWITCH("no-compress", &options->is_uncompressed,
                   "for a perf that was built without zstd"),
        CLI_CHOICE("method", "auto|hardware|emulate", &request.method,
                   "auto uses branch hardware where there is some"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(check_request(cli, &request));
    HW_TRY(complete_options(cli, &request));
    bool uses_perf = request.method == HARDWARE ||
                     (request.method == AUTOMATIC && hw_prefers_branch_hardware(&cli->env));
    return uses_perf ? become_perf(cli, options) : emulate(cli, options);
}

const struct cli_command cli_record = {
    .name = "record",
    .summary = "record a program's branches, with or without branch hardware",
    .usage = "[-o OUT.data] -- COMMAND...  or  --pid N | --cgroup NAME [--duration SECONDS]",
    .details = "Writes a perf.data with branch stacks for an unmodified program, its threads and\n"
               "its children. Where the CPU records branches, this runs `perf record`. Elsewhere\n"
               "it stops a thread now and then, and emulates a burst of its next instructions.\n"
               "The exit status is the command's.",
    .example = "hotweld record -o server.data -- ./server --benchmark",
    .runs_program = 1,
    .run = run,
};
