// Writes perf.data, as `perf record -j any,u` would. Any thread may add to it. A failure to write
// is kept for hw_writer_commit(), because the recorded program runs on regardless.
#pragma once

#include "record/ticker.h"
#include "record/x86/emulator.h"

struct hw_writer;

// `period` is the nanoseconds of CPU time between ticks.
hw_error *hw_writer_open(const char *path, uint64_t period, struct hw_writer **writer);
void hw_writer_close(struct hw_writer *writer);
HW_DEFINE_AUTO(hw_writer_close)

// A record of the kernel's that is not a sample. It ends with a struct hw_stamp.
void hw_writer_add_record(struct hw_writer *writer, const struct perf_event_header *record);

// The records that the kernel would have made for a process that is running already.
hw_error *hw_writer_add_process(struct hw_writer *writer, pid_t pid, const hw_u32_vec *tids);

// Branches in the order of their execution, which stand for `period` nanoseconds of CPU time.
void hw_writer_add_burst(struct hw_writer *writer, struct hw_stamp stamp, uint64_t period,
                         const struct hw_taken_branch *branches, size_t count);

// Tells readers that no record to come is older than those before the previous round. Without
// rounds, they would have to hold the whole recording in order to sort it.
void hw_writer_end_round(struct hw_writer *writer);

hw_error *hw_writer_commit(struct hw_writer *writer);
