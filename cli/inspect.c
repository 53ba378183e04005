#include "cli.h"

#include "base/output.h"
#include "report/views/inspect.h"

static hw_error *run(struct cli *cli)
{
    bool as_json = false;
    const struct cli_flag flags[] = {
        CLI_SWITCH("json", &as_json, "write JSON instead of tables"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 1, 1, "the profile"));

    HW_SCOPED(hw_inspection_free) struct hw_inspection inspection = {0};
    HW_TRY(hw_inspect(cli->operands.at[0], &cli->env, &inspection));
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    (as_json ? hw_inspection_write_json : hw_inspection_write_text)(&inspection, &text);
    return hw_output_save("-", &text);
}

const struct cli_command cli_inspect = {
    .name = "inspect",
    .summary = "say what a recording holds",
    .usage = "PROFILE [--json]",
    .details =
        "Lists the events, processes and objects of a perf recording, each with its share of\n"
        "the samples. For any other profile, says which format it has.",
    .example = "hotweld inspect perf.data",
    .run = run,
};
