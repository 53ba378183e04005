#include "job.h"

#include "remap/remap.h"

#include <sys/stat.h>

static void say_shares(struct cli *cli, const char *what, const struct hw_remap_share *shares,
                       const char *const *names, size_t count)
{
    cli_say(cli, "%-26s %9s %7s", what, "count", "weight");
    for (size_t i = 0; i < count; i++)
        if (shares[i].count)
            cli_say(cli, "  %-24s %9" PRIu64 " %6.1f%%", names[i], shares[i].count,
                    100 * shares[i].weight);
}

static void summarize(struct cli *cli, const struct hw_remap_stats *stats)
{
#define X(name, text) text,
    static const char *const func_matches[] = {HW_FUNC_MATCHES(X)};
    static const char *const block_matches[] = {HW_BLOCK_MATCHES(X)};
#undef X
    say_shares(cli, "functions, matched by", stats->funcs, func_matches, HW_FUNC_MATCH_COUNT);
    say_shares(cli, "blocks, matched by", stats->blocks, block_matches, HW_BLOCK_MATCH_COUNT);
    if (stats->adopted)
        cli_say(cli, "%" PRIu64 " new functions got counts from their callers", stats->adopted);
    if (stats->losses[0].weight)
        cli_say(cli, "heaviest losses");
    HW_EACH_OF (loss, stats->losses, HW_REMAP_LOSSES)
        if (loss->weight)
            cli_say(cli, "  %6.2f%%  %-6s  %s", 100 * loss->weight,
                    loss->is_whole ? "all of" : "in", loss->name);
}

// The addresses in a raw profile mean nothing without the binary that ran.
static hw_error *check_formats(const struct cli_job_flags *flags)
{
    HW_EACH (path, &flags->profiles) {
        struct stat status;
        if (stat(*path, &status) != 0 || !S_ISREG(status.st_mode))
            continue; // a pipe cannot be read twice; the job refuses it if it does not fit
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        enum hw_format format;
        HW_TRY(hw_input_open(*path, &input));
        HW_TRY(hw_format_detect(input, &format));
        if (hw_format_has_addresses(format))
            return hw_fail(HW_ERR_USAGE,
                           "%s holds addresses, so remapping it needs the binary that was "
                           "profiled: add --old-binary OLD",
                           *path);
    }
    return NULL;
}

static hw_error *check_outputs(const struct cli *cli, const struct cli_job_flags *input,
                               const struct cli_output_flags *output, const char *old_binary)
{
    if (!output->path && !output->yaml_path)
        return cli_fail_missing(cli, "-o OUT");
    HW_TRY(cli_job_check_outputs(input, cli->operands.at[0], output));
    return old_binary ? cli_job_check_outputs(input, old_binary, output) : NULL;
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(cli_job_flags_free) struct cli_job_flags input = {0};
    struct cli_output_flags output = {0};
    const char *old_binary = NULL, *old_debug_file = NULL;
    const struct cli_flag flags[] = {
        CLI_JOB_FLAGS(&input),
        CLI_OUTPUT_FLAGS(&output, "fdata|yaml"),
        CLI_TEXT("old-binary", "OLD", &old_binary, "the binary that was profiled"),
        CLI_TEXT("old-debug-file", "FILE", &old_debug_file, "--debug-file, for the old binary"),
        CLI_SWITCH("allow-empty", &input.options.allow_empty,
                   "accept a profile of which nothing matches"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 1, 1, "the new binary"));
    HW_TRY(check_outputs(cli, &input, &output, old_binary));

    HW_SCOPED(hw_job_close) struct hw_job job = {0}, old = {0};
    if (old_binary) {
        HW_TRY(hw_job_open(&job, cli->operands.at[0], &input.options, &cli->env));
        input.options.binary.debug_file = old_debug_file;
        HW_TRY(check_outputs(cli, &input, &output, old_binary));
        HW_TRY(cli_job_load(cli, &input, old_binary, &old));
        cli_job_summarize(cli, &old);
    } else {
        HW_TRY(check_formats(&input));
        HW_TRY(cli_job_load(cli, &input, cli->operands.at[0], &job));
    }

    struct hw_remap_stats stats;
    HW_TRY(hw_remap(&job, old_binary ? &old : NULL, &stats));
    summarize(cli, &stats);
    if (stats.lacked_hashes)
        hw_warn(&cli->env, "fdata has no hashes, so functions count as unchanged if their records "
                           "fit, and the others are matched only by their calls and sizes; "
                           "--old-binary or a YAML profile gives a better result");
    return cli_job_write(cli, &job, &output);
}

const struct cli_command cli_remap = {
    .name = "remap",
    .summary = "carry a profile over to a new build",
    .usage = "NEW_BINARY -p OLD_PROFILE... -o OUT [--old-binary OLD]",
    .details = "Matches the functions and blocks of a stale profile with those of NEW_BINARY, and\n"
               "writes a profile that llvm-bolt takes as fresh. The old profile is YAML or fdata;\n"
               "with --old-binary it may be of any kind.",
    .example = "hotweld remap ./server -p last-release.yaml -o server.fdata",
    .run = run,
};
