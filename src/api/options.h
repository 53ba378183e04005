// Options structs begin with their size, so that a program and the library may differ in age.
#pragma once

#include "base/error.h"

// Fills `*own` from the caller's options, which may be NULL, or from an older or newer header.
#define hw_opts_copy(own, given, known_flags)                                                      \
    (hw_opts_copy_sized((own), sizeof *(own), (given))                                             \
         ?: hw_opts_check_flags((own)->flags, (known_flags)))
hw_error *hw_opts_copy_sized(void *own, size_t own_size, const void *given);
hw_error *hw_opts_check_flags(uint64_t flags, uint64_t known);
