// `perf inject` as a child process. It alone can turn Intel PT and Arm ETM traces into samples.
#pragma once

#include "base/input.h"

#include <sys/types.h>

struct hw_inject {
    struct hw_input *output; // a recording in pipe mode
    pid_t child;             // 0 if there is none
    struct hw_buf name;
};

// `inject` starts out zeroed. `itrace` is the value of perf's --itrace.
hw_error *hw_inject_start(struct hw_inject *inject, const char *path, const char *itrace);

// Waits for the child. Consumes `error`, the outcome of reading the output, and returns it unless
// the child's own failure explains it better.
hw_error *hw_inject_finish(struct hw_inject *inject, hw_error *error);
