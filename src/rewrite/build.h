// The new file in memory, before it is verified and written.
#pragma once

#include "rewrite/address_map.h"
#include "rewrite/elf/image.h"
#include "rewrite/rewrite.h"

// A zeroed one is empty.
struct hw_build {
    struct hw_image image;
    struct hw_address_map map;
};

hw_error *hw_build_file(const struct hw_cfgs *cfgs, const struct hw_layout *layout,
                        const struct hw_env *env, struct hw_build *build,
                        struct hw_rewritten *result);
// Verifies the file, and writes it for the caller to commit.
hw_error *hw_write_build(const struct hw_build *build, const struct hw_env *env,
                         struct hw_output *output);
void hw_build_free(struct hw_build *build);
