// A local function is `f/N` in the profile of a binary as it was linked, and `f/file/M` in one that
// came through BAT. Only the binary tells which of these are the same function.
#pragma once

#include "bolt/profile.h"

// Looks for a function that `a` spells in one of these ways and `b`, which may be `a`, in the
// other. Sets `*name` to its name with the file, or to NULL if there is none.
hw_error *hw_find_local_named_twice(const struct hw_profile *a, const struct hw_profile *b,
                                    const char **name);
