// Debug information for the output: in itself if the input has its own, and else in a debug file.
#pragma once

#include "rewrite/debug/debug_file.h"
#include "rewrite/debug/moves.h"
#include "rewrite/elf/image.h"

// Opens the input's debug file, if it needs one and has one.
hw_error *hw_debug_file_plan(struct hw_debug_file *file, const struct hw_binary *input);

// Call this before the segments are closed.
hw_error *hw_add_debug_info(struct hw_image *image, const struct hw_address_map *map,
                            const struct hw_cfgs *cfgs, const struct hw_env *env);

// Gives the name .text to the copies. It comes last, because all else knows the sections by their
// first names.
void hw_name_copies_text(struct hw_image *image);
