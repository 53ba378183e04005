// Standing in for perf2bolt and merge-fdata, when the program is called by one of their names.
#pragma once

#include "cli.h"

bool cli_is_drop_in(const char *program);
hw_error *cli_drop_in(struct cli *cli, char **argv);

// Takes `unknown`, the error for the flag `arg`, and returns it unless the flag may be ignored.
// Then `*args`, the arguments that follow, moves past the flag's value.
hw_error *cli_excuse_flag(struct cli *cli, hw_error *unknown, const char *arg, char ***args);
