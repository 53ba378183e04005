// Runs a piece of new code when a file starts: at a program's entry point, or as a library's
// DT_INIT.
#pragma once

#include "rewrite/elf/image.h"

// Whether the hook gets a process's first registers, and not those of a call.
bool hw_starts_at_entry(const struct hw_elf *elf);

// Where the input starts, and so where a hook has to go on; 0 if it has to return instead.
uint64_t hw_start_of(const struct hw_elf *elf);

// Makes the output start at `address`. Fails for a dynamic linker, and for a library whose .dynamic
// has neither DT_INIT nor room for it.
bool hw_hook_start(struct hw_image *image, uint64_t address);
