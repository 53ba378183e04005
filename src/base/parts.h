// A long text, formatted by all threads and put together in order.
#pragma once

#include "base/buf.h"
#include "base/env.h"

// Appends the items from `first` to `end` to `part`. Several threads call this at once.
typedef hw_error *hw_part_writer(void *context, size_t first, size_t end, struct hw_buf *part);

// Appends `count` items to `text`, `per_part` at a time. If `text` drains to a file, one thread
// writes its part there while the others format theirs.
hw_error *hw_put_parts(struct hw_buf *text, const struct hw_env *env, size_t count, size_t per_part,
                       hw_part_writer *write, void *context);
