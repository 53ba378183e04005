// Turns the traces of an optimized file into those that its input would have given.
#pragma once

#include "program/provenance.h"
#include "trace/traces.h"

// Replaces the addresses in `traces`, and leaves them unsettled. Memory events are dropped.
hw_error *hw_traces_translate(struct hw_traces *traces, const struct hw_provenance *provenance,
                              const struct hw_binary *input);
