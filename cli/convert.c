#include "job.h"

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(cli_job_flags_free) struct cli_job_flags input = {0};
    struct cli_output_flags output = {0};
    const struct cli_flag flags[] = {
        CLI_JOB_FLAGS(&input),
        CLI_OUTPUT_FLAGS(&output, "fdata|yaml|preagg"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 1, 1, "the binary"));
    return hw_fail(HW_ERR_UNSUPPORTED, "no profile format can be read yet");
}

const struct cli_command cli_convert = {
    .name = "convert",
    .summary = "turn recordings and traces into a profile for llvm-bolt",
    .usage = "BINARY -p PROFILE... -o OUT [-w OUT.yaml]",
    .details = "Attributes perf.data or pre-aggregated traces to the functions of BINARY.",
    .example = "hotweld convert ./server -p perf.data -o server.fdata",
    .run = run,
};
