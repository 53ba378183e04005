#include "compare.h"

#include "base/output.h"

#include <limits.h>
#include <sys/stat.h>

hw_error *cli_take_race_flags(struct cli_race_flags *flags)
{
    struct hw_race_options *options = &flags->options;
    if (!!flags->throughput + !!flags->latency + flags->takes_cpu_time > 1)
        return hw_fail(HW_ERR_USAGE, "give only one of --throughput, --latency and --cpu-time");
    if (options->seconds < 0 || flags->precision < 0 || options->goal.threshold < 0)
        return hw_fail(HW_ERR_USAGE, "--max-time, --precision and --threshold must be above 0");
    if (flags->warmup > INT_MAX)
        return hw_fail(HW_ERR_USAGE, "--warmup must be at most %d", INT_MAX);
    options->pattern = flags->throughput ?: flags->latency;
    options->metric = flags->throughput       ? HW_THROUGHPUT
                      : flags->latency        ? HW_LATENCY
                      : flags->takes_cpu_time ? HW_CPU_TIME
                                              : HW_WALL_TIME;
    options->goal.precision = flags->precision / 100;
    options->warmup = (unsigned)flags->warmup;
    return NULL;
}

hw_error *cli_show_comparison(struct cli *cli, const struct hw_compare_request *request,
                              const struct hw_race_result *result, bool as_json)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    (as_json ? hw_comparison_write_json : hw_comparison_write_text)(request, result, &text);
    HW_TRY(hw_output_save("-", &text));
    if (!hw_meets_threshold(request, result))
        cli->status = CLI_THRESHOLD;
    if (!result->speedup.is_clear && hw_finding_of(result) == HW_NO_DIFFERENCE)
        cli_say(cli,
                "the time was up after %.0f s; a longer --max-time or an idle machine would "
                "show a smaller difference",
                result->seconds);
    return NULL;
}

// Whether "--" comes between the first operand and the second.
static bool has_overlay(const struct cli *cli)
{
    for (char **arg = cli->args; *arg; arg++)
        if (strcmp(*arg, "--") == 0)
            return arg[1] == cli->operands.at[1];
    return false;
}

static hw_error *take_operands(const struct cli *cli, struct hw_compare_request *request)
{
    const char **operands = cli->operands.at;
    HW_TRY(cli_expect_operands(cli, 1, SIZE_MAX, "what to compare"));
    if (has_overlay(cli)) {
        request->dir = operands[0];
        request->command = operands + 1;
        return operands[1] ? NULL : cli_fail_missing(cli, "the command");
    }
    struct stat status;
    if (stat(operands[0], &status) == 0 && S_ISDIR(status.st_mode))
        return cli_fail_missing(cli, "after the directory, -- COMMAND");
    HW_TRY(cli_expect_operands(cli, 2, 2, "the second command"));
    memcpy(request->lines, operands, sizeof request->lines);
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    struct cli_race_flags race = {0};
    HW_SCOPED(hw_vec_free) cli_words recache = {0};
    const struct cli_flag flags[] = {
        CLI_RACE_FLAGS(&race),
        CLI_LIST("recache", "PATH", &recache,
                 "a library or folder that only one command uses; may be repeated"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_take_race_flags(&race));
    struct hw_compare_request request = {
        .recache = recache.at, .recache_count = recache.count, .race = race.options};
    HW_TRY(take_operands(cli, &request));

    HW_SCOPED(hw_race_result_free) struct hw_race_result result = {0};
    HW_SCOPED(hw_interrupts_release) struct hw_interrupts interrupts = {0};
    HW_TRY(hw_interrupts_hold(&interrupts));
    HW_TRY(hw_compare(&request, &interrupts, &cli->env, &result));
    return cli_show_comparison(cli, &request, &result, race.as_json);
}

const struct cli_command cli_compare = {
    .name = "compare",
    .summary = "measure whether optimized files, or another command, are faster",
    .usage = "DIR -- COMMAND...  or  'COMMAND A' 'COMMAND B'",
    .details =
        "Runs COMMAND with and without the files of DIR, or two shell commands, in turns and at\n"
        "least 9 times each, until the answer is clear or the time is up. Prints how many times\n"
        "as fast the second is, with a 95% confidence interval, or \"no measurable difference\".\n"
        "There is no verdict if a command fails, or if the output or the exit status changes.",
    .example = "hotweld compare fast -- clang++ -O2 -S -o - big.cpp",
    .run = run,
};
