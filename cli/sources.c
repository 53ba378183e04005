#include "sources.h"

hw_error *cli_take_binary(const struct cli *cli, const char *what, struct hw_sources *sources)
{
    HW_TRY(cli_expect_operands(cli, 1, 1, what));
    sources->binary = cli->operands.at[0];
    return NULL;
}

hw_error *cli_take_all(const struct cli *cli, const char *dir, struct hw_sources *sources)
{
    bool is_wrong = sources->profiles.count == 0 || sources->options.binary.debug_file ||
                    sources->old_binary || (dir && strcmp(dir, "-") == 0);
    HW_EACH (operand, &cli->operands)
        is_wrong |= hw_identity_on_disk(*operand).has_code;
    if (is_wrong)
        return hw_fail(HW_ERR_USAGE,
                       "--all finds the binaries itself, and writes to a directory\n"
                       "usage: hotweld %s --all -p RECORDING... -o DIR",
                       cli->command->name);
    return hw_vec_append(&sources->profiles, cli->operands.at, cli->operands.count);
}

hw_error *cli_expect_profiles(const struct cli *cli, const struct hw_sources *sources)
{
    return sources->profiles.count ? NULL : cli_fail_missing(cli, "-p PROFILE");
}

hw_error *cli_expect_outputs(const struct cli *cli, const struct hw_profile_outputs *outputs)
{
    if (!outputs->path && !outputs->yaml_path)
        return cli_fail_missing(cli, "-o OUT");
    if (outputs->path && outputs->yaml_path && strcmp(outputs->path, outputs->yaml_path) == 0 &&
        strcmp(outputs->path, "/dev/null") != 0)
        return hw_fail(HW_ERR_USAGE, "-o and -w both name %s", outputs->path);
    return NULL;
}
