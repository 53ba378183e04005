// What the public handles have in common. The rest of the library trusts its callers to keep to the
// order of its calls; this layer checks.
#pragma once

#include "base/buf.h"
#include "base/env.h"
#include "base/map.h"

#include <hotweld/hotweld.h>

enum hw_stage { HW_STAGE_INPUT, HW_STAGE_OUTPUT, HW_STAGE_FAILED };

struct hw_handle {
    struct hw_env env;
    enum hw_stage stage;
    struct hw_strings paths; // of the inputs, which no output may replace
};

// Fails unless the handle is at `stage`. `call` is the name of the public function.
hw_error *hw_handle_expect(const struct hw_handle *handle, enum hw_stage stage, const char *call);

// Passes on the outcome of a step that leaves the handle in no defined state if it fails.
hw_error *hw_handle_note(struct hw_handle *handle, hw_error *outcome);

// Remembers an input, and points `*path` at a copy that lives as long as the handle.
hw_error *hw_handle_keep_path(struct hw_handle *handle, const char **path);

hw_error *hw_handle_save(const struct hw_handle *handle, const char *path,
                         const struct hw_buf *text);

// Moves the contents of `text` to the caller of a public function.
hw_error *hw_hand_over(struct hw_buf *text, char **data, size_t *size);

// Fills `*own` from the caller's options, which may be NULL, or from an older or newer header.
#define hw_opts_copy(own, given, known_flags)                                                      \
    (hw_opts_copy_sized((own), sizeof *(own), (given))                                             \
         ?: hw_opts_check_flags((own)->flags, (known_flags)))
hw_error *hw_opts_copy_sized(void *own, size_t own_size, const void *given);
hw_error *hw_opts_check_flags(uint64_t flags, uint64_t known);
