// The records that explain samples: events, mappings, forks, names and the like.
#pragma once

#include "trace/perf/records/scan.h"

// perf's own record types, which follow those of <linux/perf_event.h>.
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
    HW_RECORD_COMPRESSED,
    HW_RECORD_COMPRESSED2 = 83,
};

struct hw_record {
    uint32_t type;
    uint16_t misc;
    struct hw_cursor body; // over the whole record, and at the end of its header
};

// Takes in one record, or ignores it. One that is too short leaves its body failed.
hw_error *hw_sideband_read(struct hw_scanner *scanner, struct hw_record *record);
