// Standing in for llvm-bolt, perf2bolt and merge-fdata, when the program is called by one of their
// names.
#pragma once

#include "cli.h"

bool cli_is_drop_in(const char *program);
hw_error *cli_drop_in(struct cli *cli, char **argv);

// Whether the command is one that takes all of llvm-bolt's options.
bool cli_takes_bolt_flags(const struct cli *cli);
// Deals with one of those that it does not know, and moves `*args`, the arguments that follow, past
// the flag's value.
hw_error *cli_pass_over_flag(struct cli *cli, const char *arg, char ***args);

// llvm_bolt.c

extern const struct cli_command cli_llvm_bolt;
// Warns of an option that is not implemented, or refuses it. `value` is one that came apart, or
// NULL.
hw_error *cli_judge_bolt_flag(struct cli *cli, const char *arg, const char *value);
