// perf.data, read and written natively. perf/format.h has its layout, and perf/writer.h writes it.
// perf/read.c reads it into a `struct hw_recording`, by way of these folders:
//
//   file/     the header, with its events and features; series of files; `perf inject`
//   records/  blocks go to threads, which cut them into samples, Arm SPE data and sideband records
//   maps/     the mapped files (objects), and each process's address space over time
//   count/    samples become keys of flat addresses, which each thread counts in its own table
//   binary/   which objects are a given binary, where its file is, and its share of the counts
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

// Frees a recording that is on the heap, or NULL.
struct hw_recording;
void hw_perf_forget(struct hw_recording *last);
