// Debug information that lies in other files, found as gdb finds it.
#pragma once

#include "elf/file.h"

#define HW_DEBUG_FOLDER "/usr/lib/debug"
#define HW_DEBUG_LINK ".gnu_debuglink"
#define HW_ALT_LINK ".gnu_debugaltlink"

// Whether the file itself describes its code in DWARF.
bool hw_has_dwarf(const struct hw_elf *elf);

// hw_elf_open(), but it keeps a copy of `path`, and takes the object files that split DWARF and dwz
// come in.
hw_error *hw_debug_file_open(const char *path, struct hw_elf *file);

// Each of these opens a file that belongs to `elf` into a zeroed `file`, or returns false.

// Its separate debug file, by build-id or by .gnu_debuglink.
bool hw_find_debug_file(const struct hw_elf *elf, struct hw_elf *file);
// The file that its .gnu_debugaltlink names.
bool hw_find_alt_file(const struct hw_elf *elf, struct hw_elf *file);

// Where debuggers look for the debug file of a build, which has an id.
struct hw_debug_path {
    char text[sizeof HW_DEBUG_FOLDER "/.build-id//.debug" + (size_t)2 * HW_MAX_BUILD_ID];
};
struct hw_debug_path hw_debug_path(const struct hw_build_id *id);
