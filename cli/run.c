#include "cli.h"
#include "measure/program.h"
#include "overlay/mount.h"

#include <errno.h>

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 }; // a shell's exit statuses

static hw_error *accept_user_namespace(struct cli *cli, const char *name)
{
    HW_AUTO(free) char *program = hw_find_program(name);
    if (geteuid() != 0 && program && hw_is_privileged(program))
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s would lose its privileges in the user namespace that `hotweld run` "
                       "needs without root; run hotweld as root",
                       program);
    if (isatty(STDERR_FILENO)) // in a script, standard error is the command's own
        cli_say(cli, "hotweld: note: this runs in a user namespace, where %s",
                geteuid() ? "sudo and other set-user-ID programs gain no privileges"
                          : "root has no power over the network or over processes outside");
    return NULL;
}

// Returns only if the command cannot be started.
static hw_error *become(struct cli *cli, const struct hw_overlay *overlay, const char **command)
{
    if (overlay->files.count) {
        if (hw_mount_needs_user_namespace())
            HW_TRY(accept_user_namespace(cli, command[0]));
        HW_TRY(hw_overlay_mount(overlay, overlay->dir));
    }
    execvp(command[0], (char *const *)command);
    cli->status = errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    HW_AUTO(hw_error_free) hw_error *error = hw_fail_errno("cannot run %s", command[0]);
    cli_say_error(cli, error);
    return NULL;
}

static hw_error *list(struct cli *cli, const struct hw_overlay *overlay, size_t stale)
{
    HW_EACH (file, &overlay->files)
        printf("%s\n", file->path);
    if (stale)
        cli->status = CLI_THRESHOLD;
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    bool only_checks = false;
    const struct cli_flag flags[] = {
        CLI_SWITCH("check", &only_checks,
                   "run nothing: list the usable files, and exit with 4 if one is stale"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 1, only_checks ? 1 : SIZE_MAX, "the directory"));
    if (!only_checks && cli->operands.count == 1)
        return cli_fail_missing(cli, "the command");

    HW_SCOPED(hw_overlay_close) struct hw_overlay overlay = {0};
    size_t stale;
    HW_TRY(hw_overlay_open(&overlay, cli->operands.at[0]));
    HW_TRY(hw_overlay_keep_current(&overlay, !only_checks, &cli->env, &stale));
    return only_checks ? list(cli, &overlay, stale) : become(cli, &overlay, cli->operands.at + 1);
}

const struct cli_command cli_run = {
    .name = "run",
    .summary = "run a command with optimized files in place of the installed ones",
    .usage = "DIR -- COMMAND...  or  --check DIR",
    .details =
        "DIR comes from `hotweld try` or `hotweld optimize --all`. Only COMMAND and its\n"
        "descendants see its files, and nothing on the system changes. A file whose installed\n"
        "original has changed since is not used. The exit status is the command's.\n"
        "Without root this takes a user namespace, in which set-user-ID programs gain no\n"
        "privileges, and the files of other users appear to belong to nobody.",
    .example = "hotweld run fast -- make -j8",
    .runs_program = 2,
    .run = run,
};
