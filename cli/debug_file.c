#include "cli.h"

#include "pipeline/debug_file.h"

static hw_error *run(struct cli *cli)
{
    struct hw_debug_file_request request = {0};
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_TEXT("debug-file", "FILE", &request.source, "the input's debug file, or the input before it was stripped"),
        CLI_TEXT("o", "FILE", &request.output, "the new debug file; by default, where OPTIMIZED links to"),
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 1, 1, "the optimized binary"));
    request.binary = cli->operands.at[0];

    HW_SCOPED(hw_debug_file_free) struct hw_debug_file file = {0};
    HW_TRY(hw_make_debug_file(&request, &cli->env, &file));
    cli_say(cli, "wrote %s, from %s", file.path, file.source.path);
    return NULL;
}

const struct cli_command cli_debug_file = {
    .name = "debug-file",
    .summary = "make the debug file of an optimized binary",
    .usage = "OPTIMIZED [--debug-file FILE] [-o FILE]",
    .details =
        "For a binary that was optimized without its debug file at hand. The input's debug file\n"
        "is found by its build-id, or named with --debug-file. Neither the input nor the profile\n"
        "is needed.",
    .example = "hotweld debug-file server.fast --debug-file server.debug",
    .run = run,
};
