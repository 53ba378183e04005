// Where the CPU records branch stacks itself, `perf record` does the work.
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "record/record.h"

// Whether the CPU has such hardware, and this user may use it.
bool hw_has_branch_hardware(void);

// Fails unless `perf` runs. Ubuntu's is a script that only names a package, if that is missing.
hw_error *hw_perf_check(void);

struct hw_perf_command {
    HW_VEC(const char *) words; // ends with NULL
    struct hw_arena arena;
};

// The command that records about as much as hw_record() would with these options.
hw_error *hw_perf_command(const struct hw_record_options *options, struct hw_perf_command *perf);
void hw_perf_command_free(struct hw_perf_command *perf);

// Runs that command to its end. The outcome has no counts.
hw_error *hw_perf_record(const struct hw_record_options *options,
                         struct hw_record_outcome *outcome);
