#include "pipeline/diff.h"

#include "base/output.h"
#include "cli.h"
#include "report/views/diff.h"

struct request {
    const char *binary;
    double threshold;
    uint64_t top;
    bool as_json;
};

static hw_error *compare(struct cli *cli, const struct request *request)
{
    HW_SCOPED(hw_diff_free) struct hw_diff diff = {{cli->operands.at[0]}, {cli->operands.at[1]}};
    const struct hw_overlap *overlap = &diff.overlap;
    HW_TRY(hw_diff_profiles(&diff, request->binary, &cli->env));

    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(request->as_json ? hw_overlap_write_json(overlap, request->top, &text)
                            : hw_overlap_write_text(overlap, request->top, &text));
    HW_TRY(hw_output_save("-", &text));
    if (overlap->overlap < request->threshold) {
        cli_say(cli, "the overlap %.9g is below the threshold %g", overlap->overlap,
                request->threshold);
        cli->status = CLI_THRESHOLD;
    }
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    struct request request = {.top = 10};
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_TEXT("binary", "FILE", &request.binary, "the binary of both, which lets them be of any kind"),
        CLI_REAL("threshold", "OVERLAP", &request.threshold, "exit with status 4 if the overlap, from 0 to 1, is lower"),
        CLI_NUMBER("top", "N", &request.top, "how many functions to list each way (default: 10)"),
        CLI_SWITCH("json", &request.as_json, "print JSON"),
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 2, 2, "a profile"));
    if (request.threshold < 0 || request.threshold > 1)
        return hw_fail(HW_ERR_USAGE, "--threshold is an overlap from 0 to 1, such as 0.9");
    return compare(cli, &request);
}

const struct cli_command cli_diff = {
    .name = "diff",
    .summary = "tell how alike two profiles are, and what changed",
    .usage = "BEFORE AFTER [--binary FILE] [--threshold OVERLAP] [--json]",
    .details =
        "Gives the overlap of two profiles, from 0 to 1 whatever their lengths, and the\n"
        "functions whose share rose and fell most. Two fdata or two YAML files need no binary.",
    .example = "hotweld diff last-week.fdata today.fdata --threshold 0.9",
    .run = run,
};
