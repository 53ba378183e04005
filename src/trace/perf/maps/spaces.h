// The address space of each process at each moment.
//
// Forks, execs and mappings arrive in no particular order, so a process keeps them as a history,
// sorted by time. A space is worked out from that when a sample first needs it. It never changes
// afterwards, so other threads may read it while the history grows.
#pragma once

#include "trace/perf/file/events.h"
#include "trace/perf/maps/objects.h"

struct hw_region {
    uint64_t start, end;
    uint64_t flat; // of `start`
    uint64_t object;
};

struct hw_figures {
    uint64_t samples, samples_with_branches, samples_passed_over, branch_entries;
    uint64_t bursts; // runs of samples that have one time
};

static inline void hw_figures_add(struct hw_figures *sum, const struct hw_figures *more)
{
    sum->samples += more->samples;
    sum->samples_with_branches += more->samples_with_branches;
    sum->samples_passed_over += more->samples_passed_over;
    sum->branch_entries += more->branch_entries;
    sum->bursts += more->bursts;
}

struct hw_space {
    struct hw_figures figures; // of the samples that were taken in it
    uint32_t program; // the object that the process executes, or HW_NONE before it is mapped
    uint32_t region_count;
    bool is_whole;              // it is known from an exec, or from a list of all its mappings
    bool is_narrow;             // all its flat addresses fit in 32 bits
    struct hw_region regions[]; // of wanted objects, in address order
};

struct hw_change {
    struct hw_moment moment;
    enum {
        HW_CHANGE_FORK,
        HW_CHANGE_EXEC,
        HW_CHANGE_MAP,
        HW_CHANGE_MAP_UNWANTED, // only hides what was there before
        HW_CHANGE_MAP_ANONYMOUS,
    } kind;
    uint32_t parent;         // of a fork: an index into `processes`
    struct hw_region region; // of a mapping
    struct hw_space *after;  // NULL until it is needed
};

struct hw_process {
    uint32_t pid;
    const char *name; // NULL if it is not known
    uint64_t named_at;
    uint64_t samples;
    HW_VEC(struct hw_change) history;
    struct hw_moment needed_until; // the latest moment for which its space was asked
};

struct hw_spaces {
    HW_VEC(struct hw_process) processes;
    HW_VEC(struct hw_space *) all; // that have been worked out

    // Changes that came too late: they alter a space in which samples have been placed.
    uint64_t late_changes;

    struct hw_map by_pid;
    struct hw_strings names;
    struct hw_arena arena;
    HW_VEC(struct hw_change *) pending;
    struct {
        HW_VEC(struct hw_region) regions;
        uint32_t program;
        bool is_whole;
    } next; // the space that is being worked out
};

// The index of a process, which is added if it is new.
hw_error *hw_spaces_process(struct hw_spaces *spaces, uint32_t pid, uint32_t *process);
hw_error *hw_spaces_rename(struct hw_spaces *spaces, uint32_t process, uint64_t time,
                           struct hw_string name);

hw_error *hw_spaces_change(struct hw_spaces *spaces, uint32_t process, struct hw_change change);
hw_error *hw_space_at(struct hw_spaces *spaces, uint32_t process, const struct hw_moment *moment,
                      struct hw_space **space);

// Forgets the spaces and all counts of samples, but keeps the histories.
void hw_spaces_rewind(struct hw_spaces *spaces);
void hw_spaces_free(struct hw_spaces *spaces);
