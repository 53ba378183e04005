#include "pipeline/report.h"
#include "base/output.h"
#include "sources.h"

enum { DEFAULT_TOP = 20 };

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(hw_sources_free) struct hw_sources sources = {0};
    bool json = false;
    const char *html = NULL, *path = NULL;
    uint64_t top = DEFAULT_TOP;
    const struct cli_flag flags[] = {
        CLI_SOURCE_FLAGS(&sources),
        CLI_SWITCH("json", &json, "write JSON instead of text"),
        CLI_TEXT("html", "FILE", &html, "write a web page instead, which needs no other file"),
        CLI_TEXT("o", "FILE", &path, "write the text or JSON here, not to standard output"),
        CLI_NUMBER("top", "N", &top, "the length of each ranking; 0 for all (default: 20)"),
        CLI_SWITCH("ba basic-events", &sources.options.attribute.plain_samples,
                   "use a recording's plain samples even if it has branches"),
        CLI_SWITCH("allow-empty", &sources.options.allow_empty,
                   "accept a profile with no counts in BINARY"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_take_binary(cli, "the binary", &sources));
    if (html && (json || path))
        return hw_fail(HW_ERR_USAGE, "--html does not go with %s", json ? "--json" : "-o");
    const char *output = html ? html : path ? path : "-";
    HW_TRY(hw_check_output(&sources, output));
    HW_TRY(cli_expect_profiles(cli, &sources));

    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    enum hw_report_form form = html ? HW_REPORT_HTML : json ? HW_REPORT_JSON : HW_REPORT_TEXT;
    HW_TRY(hw_report_sources(&sources, form, top ? top : SIZE_MAX, &cli->env, &text));
    HW_TRY(hw_output_save(output, &text));
    hw_stage_done(&cli->env, "write the report");
    if (html)
        cli_say(cli, "wrote %s", html);
    return NULL;
}

const struct cli_command cli_report = {
    .name = "report",
    .summary = "show what is hot, and whether the profile is any good",
    .usage = "BINARY -p PROFILE... [--json | --html FILE]",
    .details = "Ranks the functions, calls and mispredicted branches of BINARY, measures the\n"
               "footprint of the hot code and the quality of the profile, and gives a verdict.\n"
               "The web page adds a heat map and the graphs of the hot functions.",
    .example = "hotweld report ./server -p perf.data --html report.html",
    .run = run,
};
