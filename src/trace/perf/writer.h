// Writes perf.data, as `perf record -j any,u -z --buildid-mmap` would. Any thread may add to it.
//
// The file takes its name with the first samples, and is readable from then on, whatever becomes of
// the process or the disk. An earlier file of that name is kept beside it, with ".old" added, until
// the new one is whole. A failure to write is kept for hw_writer_commit(), because the recorded
// program runs on regardless.
#pragma once

#include "arch/emulator.h"
#include "trace/perf/format.h"

struct hw_writer;

// The end of every record but a sample.
struct hw_stamp {
    uint32_t pid, tid;
    uint64_t time;
};

// `machine` is the CPU's name in uname(2). `period` is the nanoseconds of CPU time between ticks.
hw_error *hw_writer_open(const char *path, const char *machine, uint64_t period, bool compresses,
                         struct hw_writer **writer);
void hw_writer_close(struct hw_writer *writer);
HW_DEFINE_AUTO(hw_writer_close)

// A record of the kernel's that is neither a sample nor a mapping.
void hw_writer_add_record(struct hw_writer *writer, const struct perf_event_header *record);

// The name of a thread that is running already.
void hw_writer_add_name(struct hw_writer *writer, struct hw_stamp stamp, const char *name);

// The header of `mapping` is filled in here. `id` may be empty.
void hw_writer_add_mapping(struct hw_writer *writer, struct hw_mmap_record mapping,
                           const char *path, const struct hw_build_id *id, uint64_t time);

// Branches in the order of their execution, which stand for `period` nanoseconds of CPU time.
void hw_writer_add_burst(struct hw_writer *writer, struct hw_stamp stamp, uint64_t period,
                         const struct hw_taken_branch *branches, size_t count);

// Tells readers that no record to come is older than those before the previous round. Without
// rounds, they would have to hold the whole recording in order to sort it.
void hw_writer_end_round(struct hw_writer *writer);

// To be called often: what has been added then soon outlasts the process. False once writing has
// failed.
bool hw_writer_flush(struct hw_writer *writer);

hw_error *hw_writer_commit(struct hw_writer *writer);
