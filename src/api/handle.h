// What the public handles have in common. The rest of the library trusts its callers to keep to the
// order of its calls; this layer checks.
#pragma once

#include "base/buf.h"
#include "base/env.h"
#include "base/map.h"

#include <hotweld/hotweld.h>

enum hw_handle_stage { HW_HANDLE_READING, HW_HANDLE_WRITING, HW_HANDLE_FAILED };

struct hw_handle {
    struct hw_env env;
    enum hw_handle_stage stage;
    struct hw_strings paths; // of the inputs, which no output may replace
};

// Fails unless the handle is at `stage`. `call` is the name of the public function.
hw_error *hw_handle_expect(const struct hw_handle *handle, enum hw_handle_stage stage,
                           const char *call);

// Returns `error`, the outcome of a step that cannot be undone. If there is one, the handle fails.
hw_error *hw_handle_fail_on(struct hw_handle *handle, hw_error *error);

// Remembers an input, and points `*path` at a copy that lives as long as the handle.
hw_error *hw_handle_keep_path(struct hw_handle *handle, const char **path);

// Fails if `path` names one of those inputs.
hw_error *hw_handle_check_output(const struct hw_handle *handle, const char *path);
// Saves `text`, unless it does.
hw_error *hw_handle_save(const struct hw_handle *handle, const char *path,
                         const struct hw_buf *text);

// Moves the contents of `text` to the caller of a public function.
hw_error *hw_give_to_caller(struct hw_buf *text, char **data, size_t *size);
