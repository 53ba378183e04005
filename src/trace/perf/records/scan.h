// The part of reading that has to go in order: finding where records start, decompressing them,
// and keeping up with what processes map. Samples are only set aside, in batches.
#pragma once

#include "trace/perf/file/header.h"
#include "trace/perf/records/schedule.h"
#include "trace/perf/records/spe.h"

// The free space that must precede the bytes to scan, for a record that began in earlier ones.
enum { HW_SCAN_HEADROOM = 1 << 16 };

struct hw_batch {
    HW_VEC(struct hw_sample) samples;
    struct hw_arena arena; // for branch stacks that are not in the scanned bytes
    size_t arena_size;
};

// Cuts a sequence of bytes, which comes in pieces, into records.
struct hw_framer {
    uint64_t offset;       // of the next record, or of the rest of a payload
    uint64_t payload_left; // some records are followed by data that their size leaves out
    bool payload_is_spe;
    size_t partial_size;
    uint8_t partial[HW_SCAN_HEADROOM];
};

struct hw_scanner {
    struct hw_recording *recording;
    const struct hw_binary *only; // the one binary that is wanted, or NULL for all objects
    bool is_replay;               // the recording has been through a scan, so only samples are new
    bool skips_samples;           // the file is read only for what its processes map
    uint64_t rounds;              // how often the recorder has emptied all its buffers

    uint64_t order, latest_time;
    uint64_t burst_time; // of the last sample that was resolved
    struct hw_mapped {
        uint32_t pid;
        uint32_t object; // HW_NONE if it is anonymous
        uint64_t start, end, offset;
        uint32_t file;
    } last_mapping;
    struct hw_schedule schedule;
    struct hw_clock clock;
    struct hw_spe_decoder spe;
    struct hw_sample spe_template;

    // Of the file that is being scanned.
    const char *name;
    uint64_t start;
    bool may_end_in_garbage, has_ended;
    bool has_successor; // it ended where another recording starts
    struct hw_framer stored, inflated;
    struct hw_inflater *inflater;
};

// Starts on a file, whose first record is at `offset`.
void hw_scan_start(struct hw_scanner *scanner, const char *name, uint64_t offset,
                   bool may_end_in_garbage);

// Takes the next bytes of the file. The samples that are added to `batch` may point into them.
hw_error *hw_scan(struct hw_scanner *scanner, uint8_t *data, size_t size, struct hw_batch *batch);

// What is left when the file has been scanned up to the offset `end`.
struct hw_leftover hw_scan_leftover(const struct hw_scanner *scanner, uint64_t end);

// Gives each sample its address space, as far as the records scanned so far tell.
hw_error *hw_scan_resolve(struct hw_scanner *scanner, struct hw_batch *batch);

void hw_scanner_free(struct hw_scanner *scanner);
