// Pre-aggregated traces: BOLT's text form of a trace table.
#pragma once

#include "base/input.h"
#include "program/binary.h"
#include "trace/traces.h"

// Adds the records of `input` to `traces`, unsorted. An address with a build-id in front belongs
// to the binary only if that is `build_id`. A `build_id` of size 0 adopts the first that is named.
// Any other is listed in `traces->other_builds`.
hw_error *hw_preagg_read(struct hw_input *input, struct hw_build_id *build_id,
                         struct hw_traces *traces);

// Appends sorted traces in a form that perf2bolt 22 reads. They name `build_id` if it has a size.
void hw_preagg_write(const struct hw_traces *traces, const struct hw_build_id *build_id,
                     struct hw_buf *text);
