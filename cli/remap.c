#include "sources.h"
#include "summary.h"

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(hw_sources_free) struct hw_sources sources = {0};
    struct hw_profile_outputs outputs = {0};
    const struct cli_flag flags[] = {
        CLI_SOURCE_FLAGS(&sources),
        CLI_OUTPUT_FLAGS(&outputs, "fdata|yaml"),
        CLI_OLD_BINARY_FLAGS(&sources),
        CLI_SWITCH("allow-empty", &sources.options.allow_empty,
                   "accept a profile of which nothing matches"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_take_binary(cli, "the new binary", &sources));
    HW_TRY(cli_expect_outputs(cli, &outputs));
    HW_TRY(cli_expect_profiles(cli, &sources));

    HW_SCOPED(hw_converted_free) struct hw_converted result = {0};
    HW_TRY(hw_convert_stale(&(struct hw_convert_request){sources, outputs}, &cli->env, &result));
    cli_say_intake(cli, sources.binary, &result.loaded.target, &result.loaded.feedback.intake);
    cli_say_remapped(cli, &result.remapped);
    cli_say_saved(cli, &result.loaded.feedback, &outputs);
    return NULL;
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
