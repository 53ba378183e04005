#include "base/text.h"
#include "drop_in.h"

#include <ctype.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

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
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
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

// Binaries are the only inputs that are mapped, and a mapping can report its end in no other way.
static void on_bus_error(int signal_number)
{
    static const char message[] = "hotweld: error: the binary shrank while it was being read\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(CLI_SYSTEM);
}

// With a handler, a write past the file-size limit fails like any other. Unlike SIG_IGN, a handler
// does not pass on to a program that is recorded.
static void on_file_too_large(int signal_number)
{
    (void)signal_number;
}

// Faulting in fresh memory page by page takes a quarter of a large conversion. So all threads share
// one heap that keeps what is freed, and its start is asked to be in huge pages.
static void tune_heap(void)
{
    enum { PAGE = 4096, HEAD_START = 192 << 20, USUAL_PAD = 2 << 20, LARGEST_ON_HEAP = 32 << 20 };
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_TOP_PAD, HEAD_START);
    char *start = (char *)hw_align_up((uintptr_t)sbrk(0), PAGE);
    void *volatile extension = malloc(USUAL_PAD);
    free(extension);
    madvise(start, (size_t)HW_MAX((char *)sbrk(0) - start, 0), MADV_HUGEPAGE);
    mallopt(M_TOP_PAD, USUAL_PAD);
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return CLI_BAD_USAGE;
    tune_heap();
    signal(SIGBUS, on_bus_error);
    signal(SIGXFSZ, on_file_too_large);
    struct cli cli = {0};
    cli_terminal_init(&cli);
    HW_AUTO(hw_error_free) hw_error *error = dispatch(&cli, argv);
    hw_vec_free(&cli.operands);
    if (!error)
        error = cli_flush();
    if (!error)
        return cli.status;
    cli_say_error(&cli, error->message);
    return cli.is_drop_in ? EXIT_FAILURE : (int)status_of(error); // LLVM's tools know no other
}
