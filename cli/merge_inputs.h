// From what the user names to files: comma lists, directories, list files and weights.
#pragma once

#include "base/arena.h"
#include "bolt/merge.h"

struct cli_inputs {
    HW_VEC(struct hw_merge_file) files;
    struct hw_arena arena; // for their paths
};

// A file, a directory, several of these with commas between, or @LIST.
hw_error *cli_inputs_add(struct cli_inputs *inputs, const char *argument);

// WEIGHT,PATH
hw_error *cli_inputs_add_weighted(struct cli_inputs *inputs, const char *argument);

// A file that has, on each line, a path or WEIGHT,PATH.
hw_error *cli_inputs_add_list(struct cli_inputs *inputs, const char *path);

void cli_inputs_free(struct cli_inputs *inputs);
