// Flags in LLVM's manner, so that perf2bolt's command lines work: one dash or two, a value after
// '=' or as the next argument, and no abbreviations.
#include "base/text.h"
#include "drop_in.h"

#include <ctype.h>
#include <math.h>

enum { HELP_COLUMN = 30, MAX_NAME = 64 };

// Takes the next of the items in `*list`; of size 0 at its end.
static struct hw_string next_item(const char **list, const char *separator)
{
    struct hw_string item = {*list, strcspn(*list, separator)};
    *list += item.size + ((*list)[item.size] != '\0');
    return item;
}

static const char *dashes(struct hw_string name)
{
    return name.size == 1 ? "-" : "--";
}

static void print_flag(const struct cli_flag *flag)
{
    int width = 0;
    const char *names = flag->names;
    for (struct hw_string name; (name = next_item(&names, " ")).size;)
        width += printf("%s%s%.*s", width ? ", " : "  ", dashes(name), (int)name.size, name.text);
    if (flag->value)
        width += printf(" %s", flag->value);
    else if (flag->type == CLI_IS_NEGATED)
        width += printf("=0");
    if (width + 2 > HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
}

static const char *prefix_of(const struct cli_command *command)
{
    return command == &cli_llvm_bolt ? "" : "hotweld ";
}

static void print_help(const struct cli_command *command, const cli_flags *flags)
{
    printf("usage: %s%s %s\n\n%s\n\nflags:\n", prefix_of(command), command->name, command->usage,
           command->details);
    HW_EACH (flag, flags)
        if (flag->type == CLI_IS_HEADING)
            printf("\n%s:\n", flag->help);
        else if (flag->help)
            print_flag(flag);
    printf("\nexample:\n  %s\n", command->example);
}

// Consumes `problem`, and returns it with the command's usage on a line below.
static hw_error *with_usage(const struct cli *cli, hw_error *problem)
{
    hw_error *error = hw_fail(problem->kind, "%s\nusage: %s%s %s", problem->message,
                              prefix_of(cli->command), cli->command->name, cli->command->usage);
    hw_error_free(problem);
    return error;
}

// The name in an argument such as `--name=value`, or the `j` of `-j4`.
static struct hw_string name_in(const char *arg)
{
    if (isalpha((uint8_t)arg[1]) && isdigit((uint8_t)arg[2]))
        return (struct hw_string){arg + 1, 1};
    const char *start = arg + 1 + (arg[1] == '-');
    return (struct hw_string){start, strcspn(start, "=")};
}

static const struct cli_flag *find_flag(const cli_flags *flags, struct hw_string wanted)
{
    HW_EACH (flag, flags) {
        const char *names = flag->names;
        for (struct hw_string name; (name = next_item(&names, " ")).size;)
            if (name.size == wanted.size && memcmp(name.text, wanted.text, name.size) == 0)
                return flag;
    }
    return NULL;
}

bool cli_has_flag(const struct cli *cli, const char *name)
{
    return find_flag(&cli->flags, (struct hw_string){name, strlen(name)}) != NULL;
}

// The name that `typed` may be a slip for, or else one of size 0.
static struct hw_string nearest_name(const cli_flags *flags, struct hw_string typed)
{
    char wanted[MAX_NAME], candidate[MAX_NAME];
    snprintf(wanted, sizeof wanted, "%.*s", (int)typed.size, typed.text);
    struct hw_string nearest = {0};
    size_t least = HW_MAX(2, typed.size / 2) + 1;
    HW_EACH (flag, flags) {
        const char *names = flag->names;
        for (struct hw_string name; (name = next_item(&names, " ")).size;) {
            snprintf(candidate, sizeof candidate, "%.*s", (int)name.size, name.text);
            bool extends = typed.size > 2 && strstr(candidate, wanted);
            size_t distance = extends ? 1 : hw_edit_distance(wanted, candidate, least);
            if (distance < HW_MIN(least, name.size)) {
                least = distance;
                nearest = name;
            }
        }
    }
    return nearest;
}

static hw_error *fail_unknown(const struct cli *cli, const cli_flags *flags, const char *arg)
{
    int size = (int)strcspn(arg, "=");
    struct hw_string nearest = nearest_name(flags, name_in(arg));
    if (nearest.size)
        return hw_fail(HW_ERR_USAGE, "unknown flag %.*s; the nearest is --%.*s", size, arg,
                       (int)nearest.size, nearest.text);
    return with_usage(
        cli, hw_fail(HW_ERR_USAGE, "unknown flag %.*s; --help lists the flags", size, arg));
}

static bool parse_choice(const char *choices, const char *value, unsigned *index)
{
    struct hw_string choice;
    for (*index = 0; (choice = next_item(&choices, "|")).size; ++*index)
        if (hw_word_is(choice, value))
            return true;
    return false;
}

// The length of the first name in `list`: the longest run of its parts that is a file, or else one.
static size_t first_file(char *list)
{
    size_t size = strlen(list);
    for (; size > strcspn(list, ","); size = (size_t)((char *)memrchr(list, ',', size) - list)) {
        char next = list[size];
        list[size] = '\0';
        bool exists = access(list, F_OK) == 0;
        list[size] = next;
        if (exists)
            break;
    }
    return size;
}

hw_error *cli_split_files(const char *text, struct hw_arena *arena, cli_words *files)
{
    size_t before = files->count;
    for (char *list = HW_NEED(hw_arena_string(arena, text, strlen(text))), *end; *list;
         list = end) {
        end = list + first_file(list);
        if (end > list)
            HW_TRY(hw_vec_push(files, list));
        if (*end)
            *end++ = '\0';
    }
    return files->count > before ? NULL : hw_vec_push(files, text);
}

static hw_error *store(struct cli *cli, const struct cli_flag *flag, const char *value)
{
    unsigned index;
    char *end;
    switch (flag->type) {
    case CLI_IS_SWITCH:
    case CLI_IS_NEGATED:
        if (!parse_choice("0|1|false|true|False|True|FALSE|TRUE", value ? value : "1", &index))
            return hw_fail(HW_ERR_USAGE, "'%s' is not 0, 1, false or true", value);
        *(bool *)flag->target = index % 2 == (flag->type == CLI_IS_SWITCH);
        break;
    case CLI_IS_TEXT:
        *(const char **)flag->target = value;
        break;
    case CLI_IS_LIST:
        return hw_vec_push((cli_words *)flag->target, value);
    case CLI_IS_FILES:
        return cli_split_files(value, &cli->words, flag->target);
    case CLI_IS_NUMBER:
        if (!hw_parse_decimal((struct hw_string){value, strlen(value)}, flag->target))
            return hw_fail(HW_ERR_USAGE, "'%s' is not a whole number", value);
        break;
    case CLI_IS_REAL:
        *(double *)flag->target = strtod(value, &end);
        if (end == value || *end || !isfinite(*(double *)flag->target))
            return hw_fail(HW_ERR_USAGE, "'%s' is not a number", value);
        break;
    case CLI_IS_CHOICE:
        if (!parse_choice(flag->value, value, flag->target))
            return hw_fail(HW_ERR_USAGE, "'%s' is not one of %s", value, flag->value);
        break;
    case CLI_IS_IGNORED:
    case CLI_IS_IGNORED_VALUE:
    case CLI_IS_HEADING:
        break;
    }
    return NULL;
}

static bool is_operand(const char *arg)
{
    return arg[0] != '-' || arg[1] == '\0';
}

// What follows the name within the same argument, or NULL.
static const char *attached_value(struct hw_string name)
{
    const char *rest = name.text + name.size;
    return *rest ? rest + (*rest == '=') : NULL;
}

// Consumes the flag at `*args`, and its values.
static hw_error *take_flag(struct cli *cli, const cli_flags *flags, char ***args)
{
    const char *arg = *(*args)++;
    const struct cli_flag *flag = find_flag(flags, name_in(arg));
    if (!flag)
        return cli_takes_bolt_flags(cli) ? cli_pass_over_flag(cli, arg, args)
                                         : fail_unknown(cli, flags, arg);
    const char *value = attached_value(name_in(arg));
    if (flag->value && !value) {
        value = *(*args)++;
        if (!value || (!is_operand(value) && find_flag(flags, name_in(value))))
            return hw_fail(HW_ERR_USAGE, "%s needs a value: %s", arg, flag->value);
    }
    HW_TRY(hw_error_within(store(cli, flag, value), "%.*s", (int)strcspn(arg, "="), arg));
    while (flag->type == CLI_IS_FILES && cli->operands.count && **args && is_operand(**args))
        HW_TRY(store(cli, flag, *(*args)++));
    return NULL;
}

static hw_error *take_arguments(struct cli *cli, const cli_flags *flags)
{
    bool flags_ended = false;
    for (char **args = cli->args; *args;) {
        if (flags_ended || is_operand(*args)) {
            HW_TRY(hw_vec_push(&cli->operands, *args++));
            flags_ended |= cli->operands.count == cli->command->runs_program;
        } else if (strcmp(*args, "--") == 0) {
            flags_ended = true;
            args++;
        } else {
            HW_TRY(take_flag(cli, flags, &args));
        }
    }
    HW_TRY(hw_vec_push(&cli->operands, NULL));
    cli->operands.count--;
    return NULL;
}

hw_error *cli_parse(struct cli *cli, const struct cli_flag *flags)
{
    uint64_t threads = 0;
    bool wants_help = false, wants_version = false;
    const struct cli_flag common[] = {
        CLI_NUMBER("j threads thread-count", "N", &threads, "use N threads (default: all cores)"),
        CLI_SWITCH("q quiet", &cli->quiet, "print only warnings and errors"),
        CLI_SWITCH("time-stages", &cli->times_stages,
                   "print the wall time of each stage to standard error"),
        CLI_SWITCH("h help", &wants_help, "print this help"),
        CLI_SWITCH("version", &wants_version, NULL),
    };
    cli_flags *all = &cli->flags;
    for (; flags->names && flags->type != CLI_IS_HEADING; flags++)
        HW_TRY(hw_vec_push(all, *flags));
    HW_TRY(hw_vec_append(all, common, HW_COUNT(common)));
    for (; flags->names; flags++)
        HW_TRY(hw_vec_push(all, *flags));
    HW_TRY(take_arguments(cli, all));
    cli->env.threads = hw_choose_threads(threads);
    if (wants_help)
        print_help(cli->command, all);
    else if (wants_version)
        puts("hotweld " HOTWELD_VERSION);
    if (!wants_help && !wants_version)
        return NULL;
    HW_TRY(cli_flush());
    exit(CLI_OK);
}

hw_error *cli_fail_missing(const struct cli *cli, const char *what)
{
    return with_usage(cli, hw_fail(HW_ERR_USAGE, "%s is missing", what));
}

hw_error *cli_expect_operands(const struct cli *cli, size_t least, size_t most, const char *what)
{
    if (cli->operands.count < least)
        return cli_fail_missing(cli, what);
    if (cli->operands.count > most)
        return with_usage(
            cli, hw_fail(HW_ERR_USAGE, "unexpected argument '%s'", cli->operands.at[most]));
    return NULL;
}
