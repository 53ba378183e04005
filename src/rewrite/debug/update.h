// Extends a program's DWARF to its moved code.
//
// The originals stay where they were, so what the old units say stays true, and no offset in them
// changes. Each unit with moved functions gets a new one behind all others, which describes the
// copies. So the work follows the size of the hot code.
#pragma once

#include "dwarf/write/expression.h"
#include "rewrite/debug/moves.h"
#include "rewrite/elf/image.h"

struct hw_debug_input {
    struct hw_dwarf *dwarf;
    const struct hw_moves *moves;
    const char *program;            // the path of the input, beside which split units may lie
    const struct hw_dwarf *package; // of split units; may be empty
    struct hw_map func_by_name;     // the moved functions, by the hash of a global symbol
    struct hw_register_offset stack_on_entry; // to a callee, from the caller's
};

// Puts the changed sections into `image`, and takes out the indexes that would hide the new units.
// What cannot be read is warned of, and gets no description.
hw_error *hw_update_dwarf(struct hw_image *image, const struct hw_elf *source, const char *program,
                          struct hw_moves *moves, const struct hw_env *env);

// These two do the same for .sframe and for .pseudo_probe, if the input has them.
hw_error *hw_update_sframe(struct hw_image *image, const struct hw_moves *moves,
                           const struct hw_env *env);
hw_error *hw_update_probes(struct hw_image *image, const struct hw_binary *input,
                           struct hw_moves *moves, const struct hw_env *env);

// Appends to `part` the records of .debug_frame for the copies.
hw_error *hw_put_debug_frames(const struct hw_debug_input *input, struct hw_buf *part);
