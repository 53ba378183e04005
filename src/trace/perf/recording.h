// All that one reading of a recording yields. Its counts are by flat address, so that any binary's
// traces can be extracted afterwards: a pipe may name its objects only at its very end.
#pragma once

#include "trace/perf.h"
#include "trace/perf/count/aggregate.h"
#include "trace/perf/maps/objects.h"

// What a recording tells of the machine and the recorder. Each is NULL if it is not told.
struct hw_origin {
    const char *host, *kernel, *perf_version, *arch, *cpu, *cpu_id, *command;
};

// As AUXTRACE_INFO numbers them.
enum hw_aux_kind {
    HW_AUX_NONE,
    HW_AUX_INTEL_PT,
    HW_AUX_INTEL_BTS,
    HW_AUX_CORESIGHT,
    HW_AUX_ARM_SPE
};

struct hw_totals {
    uint64_t samples, branch_entries, kernel_samples;
    uint64_t dropped[HW_DROP_COUNT]; // for reasons that do not depend on the binary
    uint64_t orphans;                // samples of processes whose mappings are not all known
    uint64_t aux_bytes;
};

struct hw_recording {
    const char *name; // for messages; borrowed
    struct hw_perf_options options;
    struct hw_origin origin;
    enum hw_aux_kind aux_kind;
    uint64_t lost;        // records that the kernel had no room for
    bool has_successor;   // another recording follows in the same input
    uint64_t series_time; // the files of `perf record --switch-output` up to this one are known
    struct hw_totals totals;
    struct hw_events events;
    struct hw_objects objects;
    struct hw_spaces spaces;
    struct hw_aggregate aggregate;
    struct hw_arena arena;
};

// `input` is from hw_perf_open(), with nothing consumed. If `binary` is not NULL, no other will be
// extracted, which saves counting the rest. If the result `has_successor`, call again with the same
// input.
//
// `recording` is zeroed, or holds the last one that was read for `binary`. If both come from one
// run of `perf record --switch-output`, the new one takes over what is known of the processes.
hw_error *hw_recording_read(struct hw_recording *recording, const char *path,
                            struct hw_input *input, const struct hw_binary *binary,
                            const struct hw_perf_options *options, const struct hw_env *env);
void hw_recording_free(struct hw_recording *recording);

// Fails, or warns, if the options ask for something that it lacks, or miss something that it has.
hw_error *hw_recording_check(const struct hw_recording *recording, const struct hw_env *env);

// An object, and how much of the recording is about it.
struct hw_share {
    const struct hw_object *object;
    uint64_t hits; // branch entries that lead into it; if none were counted, samples
};
typedef HW_VEC(struct hw_share) hw_share_vec;

// The counted objects that have hits, with the most first.
hw_error *hw_recording_shares(const struct hw_recording *recording, hw_share_vec *shares);
void hw_shares_sort(hw_share_vec *shares);

const char *hw_aux_name(enum hw_aux_kind kind);

// Whether the recording's CPU may repeat the newest entry of a branch stack.
bool hw_recording_has_erratum(const struct hw_recording *recording);
