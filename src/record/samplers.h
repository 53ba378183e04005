// The threads that hold the program's threads and emulate bursts. A request that finds none of them
// free is dropped, so a thread is never kept waiting in a queue.
#pragma once

#include "record/record.h"
#include "trace/perf/writer.h"

struct hw_samplers;

hw_error *hw_samplers_start(unsigned count, const struct hw_emulation *emulation,
                            const struct hw_record_options *options, struct hw_writer *writer,
                            struct hw_samplers **samplers);

// Asks for a burst from a thread that has ticked, if the pace allows one (pace.h). Only one thread
// may call this and the next three.
void hw_samplers_request(struct hw_samplers *samplers, pid_t pid, pid_t tid);

// See hw_pace_note_time().
void hw_samplers_note_time(struct hw_samplers *samplers, uint64_t cpu_time);

// Returns when no thread of the program is held.
void hw_samplers_wait(struct hw_samplers *samplers);

// Waits, and adds up what the samplers have done.
hw_error *hw_samplers_finish(struct hw_samplers *samplers, struct hw_record_tally *counts);

void hw_samplers_free(struct hw_samplers *samplers);
HW_DEFINE_AUTO(hw_samplers_free)
