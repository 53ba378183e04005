// From an optimized binary and the debug file of its input to a debug file of its own.
#pragma once

#include "rewrite/debug/debug_file.h"

struct hw_debug_file_request {
    const char *binary;
    const char *source; // NULL: it is searched for by the input's build-id
    const char *output; // NULL: beside the binary, where debuggers look
};

// `file` starts out zeroed. Its path is then that of the new file.
hw_error *hw_make_debug_file(const struct hw_debug_file_request *request, const struct hw_env *env,
                             struct hw_debug_file *file);
