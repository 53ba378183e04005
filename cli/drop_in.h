// Standing in for perf2bolt and merge-fdata, when the program is called by one of their names.
#pragma once

#include "cli.h"

bool cli_is_drop_in(const char *program);
hw_error *cli_drop_in(struct cli *cli, char **argv);

// Whether the unknown flag `arg` may be ignored. If so, this warns, and moves `*args`, the
// arguments that follow, past the flag's value.
bool cli_ignores_flag(struct cli *cli, const char *arg, char ***args);
