// What profiles say about a target, by function, and the stages that make better counts of it.
#pragma once

#include "bolt/counts.h"
#include "counts/infer/infer.h"
#include "export/export.h"
#include "pipeline/steps/inputs.h"
#include "remap/remap.h"

// What became of the samples.
struct hw_intake {
    struct hw_read_stats read;
    struct hw_attribute_stats attributed;
};

struct hw_feedback {
    struct hw_target *target;
    char *name;              // of the first input, for messages
    enum hw_input_kind kind; // of the inputs; none for counts that a stage has made
    struct hw_traces traces; // of inputs that are traces
    struct hw_intake intake;
    struct hw_offset_counts offsets;   // from traces
    struct hw_profile profile;         // as fdata or YAML had it; else only the kind and the events
    struct hw_counts counts;           // see hw_feedback_count()
    struct hw_hashes hashes;           // those that remapping has computed
    size_t saved_records, saved_funcs; // in the fdata and the YAML that were last written
    struct hw_export_stats exported;   // of the last file by source line
};

// Whether it comes from files that name functions, and so may be of another build.
static inline bool hw_may_be_stale(const struct hw_feedback *feedback)
{
    return feedback->kind == HW_INPUT_FDATA || feedback->kind == HW_INPUT_YAML;
}

// Fills zeroed `feedback`, and leaves `inputs` empty. Traces are attributed to functions.
hw_error *hw_feedback_make(struct hw_feedback *feedback, struct hw_target *target,
                           struct hw_inputs *inputs);
void hw_feedback_free(struct hw_feedback *feedback);

// Lays the profile over the CFGs, on first use. Stale counts are no error here.
hw_error *hw_feedback_count(struct hw_feedback *feedback);

// These fill a zeroed `profile` with what a file in that format would say.
hw_error *hw_feedback_to_fdata(struct hw_feedback *feedback, struct hw_profile *profile);
hw_error *hw_feedback_to_yaml(struct hw_feedback *feedback, struct hw_yaml_options options,
                              struct hw_profile *profile);

// Warns of stale counts, and fails if they are so many that the profile is of another build.
hw_error *hw_feedback_check_fresh(struct hw_feedback *feedback);

// Replaces plain samples with branch counts. Any other profile stays, and `stats` are then zero.
hw_error *hw_feedback_infer(struct hw_feedback *feedback, struct hw_infer_stats *stats);

// Fills zeroed `fresh` with counts for `target`. `stale` is either feedback on the binary that was
// profiled, or fdata or YAML that was read for `target` itself.
hw_error *hw_feedback_remap(struct hw_feedback *fresh, struct hw_target *target,
                            struct hw_feedback *stale, struct hw_remap_stats *stats);
// The second case, in place.
hw_error *hw_feedback_refresh(struct hw_feedback *feedback, struct hw_remap_stats *stats);
