// One binary, and the profile that inputs of any kind give it. Every command that takes a binary
// and a profile starts here: open, read each input, attribute, and then ask for the view it needs.
#pragma once

#include "bolt/merge.h"
#include "counts/attribute.h"
#include "counts/counts.h"
#include "trace/perf.h"

struct hw_job_options {
    struct hw_binary_options binary;
    struct hw_cfg_options cfg;
    struct hw_perf_options perf;
    struct hw_attribute_options attribute;
    bool untranslated; // describe a rewritten binary as it runs, not the one it was made from
    bool allow_empty;  // a profile that misses the binary altogether is no error
};

// Passes on to the reader of recordings what the other options imply. hw_job_open() does this too.
void hw_job_options_complete(struct hw_job_options *options);

struct hw_job {
    struct hw_job_options options;
    const struct hw_env *env;
    struct hw_binary *binary;
    struct hw_cfgs cfgs;
    struct hw_bat bat; // empty unless the binary was rewritten

    const char *first_input; // its name, for messages; NULL before any has been read
    enum hw_format format;   // of the inputs; HW_FORMAT_PERF for any mix of raw ones
    struct hw_traces traces; // from raw inputs: recordings and pre-aggregated text
    struct hw_attribute_stats stats;
    struct hw_merge merge; // of fdata or YAML inputs
    bool is_checked;       // those have been found to fit the binary

    // From fdata or YAML inputs as they are, stale or not; from raw ones after hw_job_attribute().
    struct hw_profile profile;
    struct hw_counts counts; // after hw_job_count()
};

// `job` starts out zeroed, and borrows `env` and the strings of `options`.
hw_error *hw_job_open(struct hw_job *job, const char *binary_path,
                      const struct hw_job_options *options, const struct hw_env *env);
// hw_job_open() and hw_job_read(), side by side.
hw_error *hw_job_open_reading(struct hw_job *job, const char *binary_path, const char *profile_path,
                              const struct hw_job_options *options, const struct hw_env *env);
void hw_job_close(struct hw_job *job);

// The table through which the job's profile is translated, or NULL.
static inline const struct hw_bat *hw_job_bat(const struct hw_job *job)
{
    return job->binary->is_rewritten && !job->options.untranslated ? &job->bat : NULL;
}

// Whether the inputs are addresses, and not fdata or YAML.
static inline bool hw_job_has_recording(const struct hw_job *job)
{
    return job->format != HW_FORMAT_FDATA && job->format != HW_FORMAT_YAML;
}

// Adds one input. Raw inputs mix with each other; fdata only with fdata, and YAML with YAML.
hw_error *hw_job_read(struct hw_job *job, const char *path);
hw_error *hw_job_read_input(struct hw_job *job, struct hw_input *input);
// Takes over traces that were gathered elsewhere, or refuses them if they do not fit the binary.
hw_error *hw_job_add_traces(struct hw_job *job, const char *name, struct hw_traces *part);

// Ends the reading. Raw inputs become records.
hw_error *hw_job_attribute(struct hw_job *job);

// Lays the profile over the CFGs, unless that has been done. Stale counts are no error here.
hw_error *hw_job_count(struct hw_job *job);

// Makes `counts`, which were laid over the job's CFGs, its profile, and leaves them zeroed.
// Records and YAML functions are derived from them when they are written.
void hw_job_replace_counts(struct hw_job *job, struct hw_counts *counts);

struct hw_write_options {
    enum hw_format format;
    struct hw_yaml_options yaml;
    enum hw_probe_encoding probe_encoding;
};

// Appends the profile in a format, first deriving the layer that the format holds.
hw_error *hw_job_write(struct hw_job *job, const struct hw_write_options *options,
                       struct hw_buf *text);
