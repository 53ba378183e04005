// The events that a recording samples. Each lays out its records in its own way.
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "trace/perf/format.h"

enum { HW_MAX_EVENTS = 1 << 16, HW_MAX_EVENT_IDS = 1 << 22 };

// Where a record has a field that it may lack: its offset, or 0.
typedef uint8_t hw_field;

struct hw_event {
    const char *name;
    uint32_t unit; // the attr's `type`: the hardware or software that counts it
    uint64_t kind; // what is counted, on whichever kind of core and at whichever privilege
    uint64_t sample_type, read_format;
    bool is_time;        // it counts time, cycles or instructions, which all code takes
    bool has_branches;   // a history of taken branches, not a call stack
    bool skips_branches; // only some kinds are recorded, so nothing is known of the way between
    bool has_hardware_index;

    hw_field ip, pid, time, address, id, period; // in a sample
    uint8_t fixed_size;                          // of the fields that are the same in every sample
    hw_field trailer_pid, trailer_time, trailer_id, trailer_cpu; // before the end of other records

    uint64_t samples;
    uint64_t usual_period; // the attr's, or at a fixed frequency, that of the first sample
    bool is_passed_over;   // its branch stacks are not used, since another event's are
};

struct hw_events {
    HW_VEC(struct hw_event) all;
    hw_u32_vec owners;   // for each id, its event
    hw_u64_vec counters; // for each id, the value that a sample last read
    struct hw_map ids;   // from an id to its index in those
    uint64_t first_id;
    bool is_chosen; // hw_events_choose_stacks() has seen them all
    struct hw_arena arena;
};

// Adds an event, given its perf_event_attr, which may be of any version.
hw_error *hw_events_add(struct hw_events *events, const uint8_t *attr, size_t size,
                        struct hw_cursor ids);
hw_error *hw_event_rename(struct hw_events *events, uint32_t event, struct hw_string name);
void hw_events_free(struct hw_events *events);

// The event that has this id, or HW_NONE.
uint32_t hw_event_with_id(const struct hw_events *events, uint64_t id);

// Samples of different events are not added up: a page fault is no measure of time. This gives the
// event whose samples, or branch stacks, make the profile: the first that measures time, or else
// the first. NULL if there is none.
enum hw_event_needs { HW_NEEDS_SAMPLES = 1, HW_NEEDS_BRANCHES = 2 };
const struct hw_event *hw_main_event(const struct hw_events *events, unsigned needs);
bool hw_events_are_alike(const struct hw_event *a, const struct hw_event *b);

// Passes over the branch stacks of all events unlike the main one. True if that changes anything.
bool hw_events_choose_stacks(struct hw_events *events, unsigned needs);

// When a record was made. Records of one time keep the order of the file.
struct hw_moment {
    uint64_t time; // 0 if it is not known
    uint64_t order;
};

static inline bool hw_moment_before(struct hw_moment a, struct hw_moment b)
{
    return a.time != b.time ? a.time < b.time : a.order < b.order;
}

// An entry of a branch stack: source, target and flags, 8 bytes each and perhaps unaligned.
enum { HW_ENTRY_SIZE = 24 };

// As the source of an entry of which only the target is known.
#define HW_UNKNOWN_SOURCE ((uint64_t)1 << 63)

enum hw_owner_kind { HW_OWNER_PROCESS, HW_OWNER_THREAD, HW_OWNER_CPU };

struct hw_sample {
    struct hw_moment moment;
    uint64_t ip, address;
    uint64_t period;              // 0 for the usual one of its event
    const uint8_t *entries;       // newest first
    const struct hw_space *space; // once it is known; NULL if it has nothing to count
    uint32_t owner;               // the number of its process, thread or CPU
    uint16_t event;
    uint16_t entry_count;
    uint8_t owner_kind; // enum hw_owner_kind
    bool skips_branches, is_passed_over;
};

// The event of a sample record, or HW_NONE.
uint32_t hw_sample_event(const struct hw_events *events, const uint8_t *record, size_t size);

// Fills in what the record says. `counters` is its READ field. False if the record is too short.
bool hw_sample_parse(const struct hw_event *event, const uint8_t *record, size_t size,
                     struct hw_sample *sample, struct hw_cursor *counters);

// With READ, a record stands for one sample of each event in it whose counter has moved. This gives
// the next of them, or HW_NONE, and how far it has moved.
uint32_t hw_next_moved_counter(struct hw_events *events, const struct hw_event *event,
                               struct hw_cursor *counters, uint64_t *distance);

// What the kernel appends to every other record. Fields that it lacks are 0.
struct hw_trailer {
    uint64_t time;
    uint32_t pid, cpu;
};
struct hw_trailer hw_trailer_parse(const struct hw_events *events, const uint8_t *record,
                                   size_t size);
