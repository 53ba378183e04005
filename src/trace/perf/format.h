// The layout of perf.data, as far as <linux/perf_event.h> does not give it.
//
// A file is a header, a table of events, the records, and right after those a span for each
// feature. A pipe is the first two words of the header, and then only records. In either, a record
// may be unaligned, so a reader copies these structs out.
#pragma once

#include "elf/build_id.h"

#include <linux/perf_event.h>

#define HW_PERF_MAGIC "PERFILE2"

static inline bool hw_is_perf_magic(const void *bytes)
{
    return memcmp(bytes, HW_PERF_MAGIC, 8) == 0;
}

struct hw_perf_span {
    uint64_t offset, size;
};

struct hw_perf_header {
    char magic[8];
    uint64_t size;
    uint64_t event_size; // of an entry of the table: a perf_event_attr, and the span of its ids
    struct hw_perf_span events, records, unused;
    uint64_t features[4]; // a bit for each; the oldest files lack this
};

enum { HW_PIPE_HEADER_SIZE = offsetof(struct hw_perf_header, event_size) };

enum hw_feature {
    HW_FEATURE_BUILD_IDS = 2,
    HW_FEATURE_HOST,
    HW_FEATURE_KERNEL,
    HW_FEATURE_PERF_VERSION,
    HW_FEATURE_ARCH,
    HW_FEATURE_CPU = 8,
    HW_FEATURE_CPU_ID,
    HW_FEATURE_COMMAND = 11,
    HW_FEATURE_EVENT_NAMES,
    HW_FEATURE_BRANCH_STACK = 15,
    HW_FEATURE_DIRECTORY = 24,
    HW_FEATURE_COMPRESSION = 27,
};

// perf's own record types, which follow the kernel's.
enum {
    HW_RECORD_ATTR = 64,
    HW_RECORD_TRACING_DATA = 66,
    HW_RECORD_BUILD_ID,
    HW_RECORD_FINISHED_ROUND,
    HW_RECORD_AUXTRACE_INFO = 70,
    HW_RECORD_AUXTRACE,
    HW_RECORD_EVENT_UPDATE = 78,
    HW_RECORD_TIME_CONV,
    HW_RECORD_FEATURE,
    HW_RECORD_COMPRESSED, // the next piece of the file's one zstd stream, which is never closed
    HW_RECORD_COMPRESSED2 = 83, // the same, after its size and before padding
};

// PERF_RECORD_MMAP2, up to its path. PERF_RECORD_MMAP has its path after `offset`.
struct hw_mmap_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, size, offset;
    union {
        struct {
            uint32_t major, minor;
            uint64_t inode, generation;
        };
        struct { // with PERF_RECORD_MISC_MMAP_BUILD_ID
            uint8_t id_size, unused[3], id[HW_RECORDED_ID_SIZE];
        };
    };
    uint32_t protection, flags;
};

// An entry of the table of build-ids, up to its path.
struct hw_build_id_record {
    struct perf_event_header header;
    int32_t machine; // -1 for the host
    uint8_t id[HW_RECORDED_ID_SIZE];
    uint8_t id_size, unused[3]; // with HW_MISC_HAS_ID_SIZE
};

enum { HW_MISC_HAS_ID_SIZE = 1 << 15 };

struct hw_compression_feature {
    uint32_t version, method, level, ratio;
    uint32_t most_expanded; // bytes that come out of one record
};

enum { HW_COMPRESSION_ZSTD = 1 };
