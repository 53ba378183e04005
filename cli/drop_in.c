// `convert` and `merge` take the flags of perf2bolt and merge-fdata as they are. What is left to do
// here is what build scripts rely on besides.
#include "drop_in.h"

#include "base/arena.h"
#include "base/input.h"
#include "program/binary.h"

#include <ctype.h>

enum { MAX_RESPONSE_DEPTH = 16 };

struct arguments {
    HW_VEC(char *) words;
    struct hw_arena arena;
};

static void arguments_free(struct arguments *arguments)
{
    hw_vec_free(&arguments->words);
    hw_arena_free(&arguments->arena);
}

// Like LLVM, this goes by the start of the name, so that `perf2bolt-22` counts.
static const struct cli_command *command_for(const char *program)
{
    const char *name = basename(program);
    if (hw_starts_with(name, "perf2bolt"))
        return &cli_convert;
    if (hw_starts_with(name, "llvm-bolt") && !isalpha((uint8_t)name[strspn(name + 9, "-") + 9]))
        return &cli_llvm_bolt; // but not for such as llvm-bolt-heatmap
    return hw_starts_with(name, "merge-fdata") ? &cli_merge : NULL;
}

bool cli_is_drop_in(const char *program)
{
    return command_for(program) != NULL;
}

// Takes the next word of a response file, where quotes and backslashes keep white space in a word.
// The word is made in place. NULL at the end.
static char *next_word(char **text)
{
    char *from = *text + strspn(*text, " \t\r\n"), *word = from, *to = from;
    if (!*from)
        return NULL;
    for (char quote = 0; *from && (quote || !isspace((uint8_t)*from)); from++) {
        if (*from == '\\' && from[1])
            *to++ = *++from;
        else if (*from == quote)
            quote = 0;
        else if (!quote && (*from == '"' || *from == '\''))
            quote = *from;
        else
            *to++ = *from;
    }
    *text = from + (*from != '\0');
    *to = '\0';
    return word;
}

// `@FILE` stands for the words in that file, if there is one.
static hw_error *add_argument(struct arguments *arguments, char *arg, unsigned depth)
{
    if (!*arg) // clang's training script has one in place of a flag that it leaves out
        return NULL;
    if (arg[0] != '@' || access(arg + 1, F_OK) != 0)
        return hw_vec_push(&arguments->words, arg);
    if (depth == MAX_RESPONSE_DEPTH)
        return hw_fail(HW_ERR_USAGE, "%s: response files are nested too deeply", arg + 1);
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_open(arg + 1, &input));
    HW_TRY(hw_input_fill(input, SIZE_MAX));
    if (hw_starts_with(input->next, "\xef\xbb\xbf")) // a byte order mark
        input->next += 3;
    char *text =
        HW_NEED(hw_arena_string(&arguments->arena, input->next, hw_input_available(input)));
    for (char *word; (word = next_word(&text));)
        HW_TRY(add_argument(arguments, word, depth + 1));
    return NULL;
}

static bool may_name_stdout(const char *arg)
{
    const char *value = strchr(arg, '=') ? strchr(arg, '=') + 1 : arg;
    return strcmp(value, "-") == 0 || strcmp(value, "/dev/stdout") == 0 ||
           hw_ends_with(value, "/fd/1");
}

static bool only_aggregates(const char *arg)
{
    const char *flag = arg + strspn(arg, "-");
    return flag > arg &&
           (strcmp(flag, "aggregate-only") == 0 || strcmp(flag, "aggregate-only=1") == 0 ||
            strcasecmp(flag, "aggregate-only=true") == 0);
}

bool cli_takes_bolt_flags(const struct cli *cli)
{
    return cli->is_drop_in && cli->command != &cli_merge;
}

hw_error *cli_drop_in(struct cli *cli, char **argv)
{
    cli->is_drop_in = true;
    cli->command = command_for(argv[0]);
    HW_SCOPED(arguments_free) struct arguments arguments = {0};
    for (char **arg = argv + 1; *arg; arg++)
        HW_TRY(add_argument(&arguments, *arg, 0));

    HW_EACH (word, &arguments.words)
        if (cli->command == &cli_llvm_bolt && only_aggregates(*word))
            cli->command = &cli_convert;

    // BOLT logs to standard output, where a log must not get mixed into a profile.
    if (cli_takes_bolt_flags(cli))
        cli->summary = stdout;
    HW_EACH (word, &arguments.words)
        if (may_name_stdout(*word))
            cli->summary = stderr;

    HW_TRY(hw_vec_push(&arguments.words, NULL));
    cli->args = arguments.words.at;
    return cli->command->run(cli);
}

static bool is_program(const char *path)
{
    HW_AUTO(hw_error_free) hw_error *error = hw_identify(path, &(struct hw_identity){0});
    return !error;
}

// perf2bolt is llvm-bolt under another name, so it takes all of that one's hundreds of options, and
// scripts pass one list to both. Whether an unknown one has a value shows in what follows it: the
// only operand is a program.
hw_error *cli_pass_over_flag(struct cli *cli, const char *arg, char ***args)
{
    const char *next = **args;
    bool has_value = !strchr(arg, '=') && next && next[0] != '-' && !is_program(next);
    *args += has_value;
    if (cli->command == &cli_llvm_bolt)
        return cli_judge_bolt_flag(cli, arg, has_value ? next : NULL);
    hw_warn(&cli->env, "ignoring %s%s%s", arg, has_value ? " " : "", has_value ? next : "");
    return NULL;
}
