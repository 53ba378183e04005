#include "job.h"

#include <sys/stat.h>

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

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(cli_job_flags_free) struct cli_job_flags input = {0};
    struct cli_output_flags output = {0};
    const struct cli_flag flags[] = {
        CLI_JOB_FLAGS(&input),
        CLI_OUTPUT_FLAGS(&output, "fdata|yaml"),
        CLI_OLD_BINARY_FLAGS(&input),
        CLI_SWITCH("allow-empty", &input.options.allow_empty,
                   "accept a profile of which nothing matches"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_job_take_binary(cli, "the new binary", &input));
    HW_TRY(cli_job_check_outputs(cli, &input, &output));

    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    if (input.old_binary) {
        HW_TRY(hw_job_open(&job, input.binary, &input.options, &cli->env));
    } else {
        HW_TRY(check_formats(&input));
        HW_TRY(cli_job_load(cli, &input, &job));
    }
    HW_TRY(cli_job_remap(cli, &input, &job));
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
