// The separate debug file of an output.
#pragma once

#include "base/buf.h"
#include "base/env.h"
#include "base/output.h"
#include "elf/file.h"

// A zeroed one is empty.
struct hw_debug_file {
    struct hw_elf source;   // the input's debug file, or the input before it was stripped
    char *name;             // that the output's link has
    char *path;             // where it has been saved, or NULL
    struct hw_build_id id;  // of the output
    struct hw_buf contents; // empty unless there is a source
};

// Opens the source for an output that was made earlier. `given` is its path, or NULL to search.
hw_error *hw_debug_file_find_source(struct hw_debug_file *file, const struct hw_elf *output,
                                    const char *given);
// Fills `name`, `id` and `contents`. `program` is the path beside which split units may lie.
hw_error *hw_debug_file_make(struct hw_debug_file *file, const struct hw_elf *output,
                             const char *program, const struct hw_env *env);
// Saves it at `path`, or for NULL beside the output `binary`, where debuggers look. Those may read
// it who may read the source.
hw_error *hw_debug_file_save(struct hw_debug_file *file, const char *binary, const char *path);
void hw_debug_file_free(struct hw_debug_file *file);

// Debuggers find a package of split units by the program's name. Gives `output` that of `input`.
hw_error *hw_copy_split_package(const char *input, const struct hw_output *output);
