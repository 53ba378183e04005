// What the commands share. This folder is the only one that prints or exits.
#pragma once

#include "base/buf.h"
#include "base/env.h"
#include "pipeline/steps/load.h"

#include <stdio.h>
#include <time.h>

enum cli_status {
    CLI_OK,
    CLI_BAD_DATA, // an input is malformed, unsupported, or does not fit the others
    CLI_BAD_USAGE,
    CLI_SYSTEM,    // a file cannot be read or written, or memory ran out
    CLI_THRESHOLD, // the command worked, and a threshold that was asked for is not met
};

typedef hw_path_vec cli_words;

typedef HW_VEC(struct cli_flag) cli_flags;

struct cli {
    const struct cli_command *command;
    char **args;        // what follows the command's name, NULL-terminated
    cli_words operands; // after cli_parse(): the arguments that are not flags, then a NULL
    cli_flags flags;    // after cli_parse(): all that the command has
    struct hw_env env;
    bool quiet;
    bool is_drop_in; // the program was called by the name of one of BOLT's
    FILE *summary;   // where cli_say() writes
    int status;      // the exit status, if the command returns no error

    // For cli_parse() and the callbacks of `env`.
    struct hw_arena words;
    bool times_stages, shows_progress;
    struct timespec started, stage_started, progress_shown;
};

struct cli_command {
    const char *name;
    const char *summary; // one line
    const char *usage;   // what follows the name
    const char *details; // a paragraph or two
    const char *example;
    unsigned runs_program; // this operand, counted from 1, is a program and ends the flags
    hw_error *(*run)(struct cli *cli);
};

#define X(name) extern const struct cli_command cli_##name;
#include "commands.def"
#undef X

struct cli_flag {
    const char *names; // without dashes, separated by spaces; any takes one dash or two
    enum {
        CLI_IS_SWITCH,
        CLI_IS_NEGATED,
        CLI_IS_TEXT,
        CLI_IS_LIST,
        CLI_IS_FILES,
        CLI_IS_NUMBER,
        CLI_IS_REAL,
        CLI_IS_CHOICE,
        CLI_IS_IGNORED,
        CLI_IS_IGNORED_VALUE,
        CLI_IS_HEADING
    } type;
    void *target;
    const char *value; // the name of its value; for a choice, the choices separated by '|'
    const char *help;  // NULL keeps the flag out of --help
};

// clang-format off
#define CLI_TYPED(type, target) (type *){target}
// A switch also takes =0, =1, =false and =true. A negated one stores the opposite.
#define CLI_SWITCH(names, target, help) {names, CLI_IS_SWITCH, CLI_TYPED(bool, target), NULL, help}
#define CLI_NEGATED(names, target, help) {names, CLI_IS_NEGATED, CLI_TYPED(bool, target), NULL, help}
#define CLI_TEXT(names, value, target, help) {names, CLI_IS_TEXT, CLI_TYPED(const char *, target), value, help}
#define CLI_LIST(names, value, target, help) {names, CLI_IS_LIST, CLI_TYPED(cli_words, target), value, help}
// A list of files, which may have commas between them. It also takes the operands that follow its
// value, once the command has had its own.
#define CLI_FILES(names, value, target, help) {names, CLI_IS_FILES, CLI_TYPED(cli_words, target), value, help}
#define CLI_NUMBER(names, value, target, help) {names, CLI_IS_NUMBER, CLI_TYPED(uint64_t, target), value, help}
#define CLI_REAL(names, value, target, help) {names, CLI_IS_REAL, CLI_TYPED(double, target), value, help}
// The target is an enum whose values follow the order of the choices.
#define CLI_CHOICE(names, choices, target, help) {names, CLI_IS_CHOICE, CLI_TYPED(unsigned, target), choices, help}
// Flags of other tools that are accepted and have no effect.
#define CLI_IGNORED(names) {names, CLI_IS_IGNORED, NULL, NULL, NULL}
#define CLI_IGNORED_VALUE(names) {names, CLI_IS_IGNORED_VALUE, NULL, "VALUE", NULL}
// In --help, the flags that follow come last, under this heading.
#define CLI_HEADING(text) {"", CLI_IS_HEADING, NULL, NULL, text}
// clang-format on

// Reads the arguments. `flags` ends with a zeroed item. --threads, --quiet and --time-stages are
// understood for every command, and --help prints and exits.
hw_error *cli_parse(struct cli *cli, const struct cli_flag *flags);

// Appends the names in `text` that commas part. A file that has commas in its name stays whole.
hw_error *cli_split_files(const char *text, struct hw_arena *arena, cli_words *files);

bool cli_has_flag(const struct cli *cli, const char *name);

// The error for an argument that was not given, with the command's usage.
hw_error *cli_fail_missing(const struct cli *cli, const char *what);

// Fails unless there are between `least` and `most` operands. `what` names a missing one.
hw_error *cli_expect_operands(const struct cli *cli, size_t least, size_t most, const char *what);

void cli_process_init(void);

// Connects `cli->env` to the terminal.
void cli_terminal_init(struct cli *cli);

// A line of the summary, unless --quiet.
HW_PRINTF(2) void cli_say(struct cli *cli, const char *format, ...);
void cli_say_error(struct cli *cli, const hw_error *error);
// Names the flags and commands for a set of enum hw_remedy.
void cli_say_hints(struct cli *cli, unsigned remedies);

// Fails if something that was printed to standard output has not arrived.
hw_error *cli_flush(void);
