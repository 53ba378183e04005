// The processes that are recorded. What a followed thread starts inherits its events, so only those
// that ran before, or that enter a cgroup from outside, have to be looked for.
#pragma once

#include "record/mappings.h"
#include "record/record.h"
#include "record/ticker.h"

// Starts zeroed, but for the first three fields.
struct hw_targets {
    struct hw_writer *writer;
    void (*on_tick)(void *context, pid_t pid, pid_t tid);
    void *context;

    struct hw_ticker ticker;
    struct hw_known_files files;
    struct hw_map is_known; // by thread: it is followed, or cannot be
    hw_u32_vec exits;       // since the last look
    bool has_begun;         // there has been an update
    uint64_t lost_records;
    unsigned foreign_count;   // processes of other users
    char privileged_name[16]; // the first program that was lost when it gained privileges
};

void hw_targets_free(struct hw_targets *targets);

// The running processes that `options` name, with their descendants, parents first.
hw_error *hw_targets_list(const struct hw_record_options *options, hw_u32_vec *pids);

// Follows those of them that are not followed yet.
hw_error *hw_targets_follow(struct hw_targets *targets, const struct hw_record_options *options);

// Takes in what the kernel has reported.
hw_error *hw_targets_update(struct hw_targets *targets);

// Returns whether whole processes are missing.
bool hw_targets_warn_of_gaps(const struct hw_targets *targets, const struct hw_env *env);
