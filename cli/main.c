// Finds the command, runs it, and turns its error into a message and an exit status.
#include "base/text.h"
#include "drop_in.h"

#include <ctype.h>

static const struct cli_command *const commands[] = {
#define X(name) &cli_##name,
#include "commands.def"
#undef X
};

static void print_overview(FILE *stream)
{
    fputs("usage: hotweld COMMAND [ARGUMENT...]\n\n"
          "Branch profiles and code layout for Linux ELF programs.\n\ncommands:\n",
          stream);
    for (size_t i = 0; i < HW_COUNT(commands); i++)
        fprintf(stream, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`hotweld COMMAND --help` gives a command's flags and an example.\n"
          "`hotweld --version` gives the version.\n",
          stream);
}

static hw_error *find_command(const char *name, const struct cli_command **command)
{
    const char *nearest = NULL;
    size_t least = 4;
    for (size_t i = 0; i < HW_COUNT(commands); i++) {
        size_t distance = hw_edit_distance(name, commands[i]->name, least);
        if (distance == 0) {
            *command = commands[i];
            return NULL;
        }
        if (distance < least) {
            least = distance;
            nearest = commands[i]->name;
        }
    }
    if (name[0] == '-' || strcmp(name, "version") == 0)
        nearest = tolower((uint8_t)name[strspn(name, "-")]) == 'v' ? "--version" : "--help";
    if (nearest)
        return hw_fail(HW_ERR_USAGE, "unknown %s '%s'; did you mean '%s'?",
                       name[0] == '-' ? "flag" : "command", name, nearest);
    return hw_fail(HW_ERR_USAGE, "unknown command '%s'; `hotweld --help` lists them", name);
}

static bool is_flag(const char *arg, const char *name)
{
    return arg[0] == '-' && strcmp(arg + 1 + (arg[1] == '-'), name) == 0;
}

static hw_error *dispatch(struct cli *cli, char **argv)
{
    if (cli_is_drop_in(argv[0]))
        return cli_drop_in(cli, argv);
    const char *name = argv[1];
    if (!name) {
        print_overview(stderr);
        cli->status = CLI_BAD_USAGE;
    } else if (strcmp(name, "help") == 0 && argv[2]) {
        return dispatch(cli, (char *[]){argv[0], argv[2], (char[]){"--help"}, NULL});
    } else if (is_flag(name, "help") || is_flag(name, "h") || strcmp(name, "help") == 0) {
        print_overview(stdout);
    } else if (is_flag(name, "version")) {
        puts("hotweld " HOTWELD_VERSION);
    } else {
        HW_TRY(find_command(name, &cli->command));
        cli->args = argv + 2;
        return cli->command->run(cli);
    }
    return NULL;
}

static enum cli_status status_of(const hw_error *error)
{
    if (error->kind == HW_ERR_USAGE)
        return CLI_BAD_USAGE;
    return error->kind == HW_ERR_SYSTEM ? CLI_SYSTEM : CLI_BAD_DATA;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return CLI_BAD_USAGE;
    cli_process_init();
    struct cli cli = {0};
    cli_terminal_init(&cli);
    HW_AUTO(hw_error_free) hw_error *error = dispatch(&cli, argv);
    if (!error)
        error = cli_flush();
    if (error)
        cli_say_error(&cli, error);
    hw_vec_free(&cli.operands);
    hw_vec_free(&cli.flags);
    hw_arena_free(&cli.words);
    if (!error)
        return cli.status;
    return cli.is_drop_in ? EXIT_FAILURE : (int)status_of(error); // LLVM's tools know no other
}
