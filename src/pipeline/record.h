// Recording, by whichever means the machine has.
#pragma once

#include "record/record.h"

// Whether to leave the work to perf. Warns if only a working perf is missing for that.
bool hw_prefers_branch_hardware(const struct hw_env *env);

// Records, and leaves the process as it was. The caller must have no other threads meanwhile.
hw_error *hw_record_program(const struct hw_record_options *options, const struct hw_env *env,
                            struct hw_record_outcome *outcome);
