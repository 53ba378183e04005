// What a file has besides its contents: owner, group, mode, capabilities and other extended
// attributes.
#pragma once

#include "base/env.h"
#include "base/output.h"

// Gives a finished output those of the file `model`, whatever the umask, and warns of each that it
// needed and could not get. Nobody gains a right by that: a set-ID bit stays only with its ID.
hw_error *hw_output_take_attributes(struct hw_output *output, const char *model,
                                    const struct hw_env *env);

// The same for any open file or directory. `name` is for messages.
hw_error *hw_take_attributes(int fd, const char *name, const char *model, const struct hw_env *env);
