// What `hotweld diff` prints: the overlap of two profiles, and the `top` functions whose share of
// the counts rose and fell most.
#pragma once

#include "bolt/overlap.h"

hw_error *hw_overlap_write_text(const struct hw_overlap *overlap, size_t top, struct hw_buf *text);
hw_error *hw_overlap_write_json(const struct hw_overlap *overlap, size_t top, struct hw_buf *text);
