// perf.data, read natively. The parts in perf/, in the order in which a sample meets them:
//
//   read       drives the rest, for a file, a stream, a directory, or `perf inject` (inject)
//   file       the header, with its events (events) and features (features)
//   pipeline   hands blocks to threads, and holds samples back until they can be explained
//   scan       cuts blocks into records: samples, Arm SPE data (spe), and the others (sideband)
//   schedule   the process of an SPE sample, which names only a thread or a CPU
//   spaces     each process's address space over time, in places of mapped files (objects)
//   census     turns samples into keys of places, and counts them (counter)
//   recording  the result, for all objects; `inspect` and `convert --all` (locate) start here
//   match      which objects are the binary, whose traces are then taken out (extract)
#pragma once

#include "base/input.h"
#include "program/binary.h"
#include "trace/traces.h"

struct hw_perf_options {
    bool plain_samples;   // count each sample's address, even if it has a branch stack
    bool ignore_build_id; // match the binary by name alone
    bool keep_kernel_entries;
    bool skip_memory_events;
    bool keep_foreign_memory; // keep the run-time address of data outside the binary
    uint64_t pid;             // 0: every process
    uint64_t max_samples;     // 0: no limit
    const char *itrace;       // have `perf inject` decode a hardware trace with these options
};

// Opens a path that may name a recording. For a directory, which `perf record --threads` writes,
// `*input` is NULL.
hw_error *hw_perf_open(const char *path, struct hw_input **input);

// Puts what the recordings at `path` say about `binary` into `traces`, unsettled. `input` is from
// hw_perf_open(), with nothing consumed. `*last` starts out NULL, and carries what one file of a
// series tells of its processes to the next.
struct hw_recording;
hw_error *hw_perf_read(const char *path, struct hw_input *input, const struct hw_binary *binary,
                       const struct hw_perf_options *options, const struct hw_env *env,
                       struct hw_recording **last, struct hw_traces *traces);
void hw_perf_forget(struct hw_recording *last);
