#include "base/output.h"
#include "pipeline/report.h"
#include "sources.h"

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(hw_sources_free) struct hw_sources sources = {0};
    const char *name = NULL, *output = "-";
    bool dot = false;
    const struct cli_flag flags[] = {
        CLI_SOURCE_FLAGS(&sources),
        CLI_TEXT("f function", "NAME", &name, "a name, mangled or not, or a 0x address"),
        CLI_SWITCH("dot", &dot, "write a graph for Graphviz instead of text"),
        CLI_TEXT("o", "FILE", &output, "write here, not to standard output"),
        CLI_SWITCH("allow-empty", &sources.options.allow_empty,
                   "accept a profile with no counts in BINARY"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_take_binary(cli, "the binary", &sources));
    if (!name)
        return cli_fail_missing(cli, "--function NAME");
    HW_TRY(hw_check_output(&sources, output));

    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(hw_list_func(&sources, name, dot, &cli->env, &text));
    return hw_output_save(output, &text);
}

const struct cli_command cli_cfg = {
    .name = "cfg",
    .summary = "print one function's blocks, instructions, counts and probes",
    .usage = "BINARY [-p PROFILE...] --function NAME [--dot]",
    .details = "Prints the control-flow graph of a function, with the counts of the profile on\n"
               "its blocks, edges and calls, and its pseudo probes with their inline context.",
    .example = "hotweld cfg ./server -p perf.data --function parse --dot | dot -Tsvg -o parse.svg",
    .run = run,
};
