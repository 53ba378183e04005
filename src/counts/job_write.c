// Writes a job's profile, after deriving the layer that the format holds.
#include "counts/job.h"

#include "trace/preagg.h"

// More than this share of stale counts means another build. Sound profiles stay far below it.
static const double MOST_STALE_PERCENT = 10;

// A profile that was read as such is written for this binary only if it fits it.
static hw_error *check_freshness(struct hw_job *job)
{
    if (hw_job_has_recording(job) || job->is_checked)
        return NULL;
    HW_TRY(hw_job_count(job));
    job->is_checked = true;
    struct hw_staleness staleness = hw_counts_staleness(&job->counts);
    uint64_t stale = hw_job_bat(job) ? job->counts.lost_weight : staleness.stale;
    double percent = hw_percent(stale, staleness.total);
    if (percent > MOST_STALE_PERCENT)
        return hw_fail(HW_ERR_MISMATCH,
                       "%.0f%% of the counts in %s do not fit %s: it is another build. `hotweld "
                       "remap` carries a profile to a new build",
                       percent, job->first_input, job->binary->path);
    if (stale)
        hw_warn(
            job->env,
            "%" PRIu64
            " counts (%.2f%%) in %s do not fit %s; if that is a newer build, use `hotweld remap`",
            stale, percent, job->first_input, job->binary->path);
    return NULL;
}

// The BAT leads back to offsets in the input, but only symbols say in which of its functions.
static hw_error *check_has_names(const struct hw_job *job)
{
    const struct hw_binary *binary = job->binary;
    bool has_moved =
        hw_section_named(binary, HW_HOT_SECTION) || hw_section_named(binary, ".bolt.org.text");
    if (!hw_job_bat(job) || !has_moved || binary->symbols.count)
        return NULL;
    return hw_fail(HW_ERR_MISMATCH,
                   "%s was stripped after it was optimized, and only its symbols lead back to the "
                   "original's functions: give the unstripped file, or its --debug-file",
                   binary->path);
}

static hw_error *write_yaml(struct hw_job *job, const struct hw_write_options *options,
                            struct hw_buf *text)
{
    struct hw_yaml_options yaml = options->yaml;
    yaml.bat = hw_job_bat(job);
    HW_EACH (func, &job->profile.yaml_funcs)
        yaml.with_probes |= func->node_count > 0;
    HW_TRY(hw_job_count(job));
    HW_TRY(hw_counts_to_yaml(&job->counts, &yaml, job->env, &job->profile));
    return hw_yaml_write(&job->profile, options->probe_encoding, job->env, text);
}

static hw_error *write_fdata(struct hw_job *job, struct hw_buf *text)
{
    if (job->counts.cfgs && !job->profile.branches.count && !job->profile.samples.count)
        HW_TRY(hw_counts_to_records(&job->counts, &job->profile));
    return hw_fdata_write(&job->profile, job->env, text);
}

static hw_error *write_preagg(const struct hw_job *job, struct hw_buf *text)
{
    const struct hw_traces *traces = &job->traces;
    if (!traces->traces.count && !traces->samples.count && job->format != HW_FORMAT_EMPTY &&
        !job->options.allow_empty)
        return hw_fail(HW_ERR_USAGE,
                       "pre-aggregated traces can be made only from recordings and other traces, "
                       "with nothing inferred; %s gives none",
                       job->first_input);
    if (traces->memory.count)
        hw_warn(job->env, "pre-aggregated traces have no place for the recording's memory events");
    hw_preagg_write(traces, &job->binary->build_id, text);
    return NULL;
}

hw_error *hw_job_write(struct hw_job *job, const struct hw_write_options *options,
                       struct hw_buf *text)
{
    if (options->format != HW_FORMAT_PREAGG)
        HW_TRY(check_has_names(job));
    HW_TRY(check_freshness(job));
    if (options->format == HW_FORMAT_YAML)
        HW_TRY(write_yaml(job, options, text));
    else
        HW_TRY(options->format == HW_FORMAT_FDATA ? write_fdata(job, text)
                                                  : write_preagg(job, text));
    hw_stage_done(job->env, "format");
    return hw_buf_check(text);
}
