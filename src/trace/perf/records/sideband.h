// The records that explain samples: events, mappings, forks, names and the like.
#pragma once

#include "trace/perf/records/scan.h"

struct hw_record {
    uint32_t type;
    uint16_t misc;
    struct hw_cursor body; // over the whole record, and at the end of its header
};

// Takes in one record, or ignores it. One that is too short leaves its body failed.
hw_error *hw_sideband_read(struct hw_scanner *scanner, struct hw_record *record);
