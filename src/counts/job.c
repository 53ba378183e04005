// Opens a job, reads its inputs, and makes one profile of them.
#include "counts/job.h"

#include "trace/preagg.h"

void hw_job_options_complete(struct hw_job_options *options)
{
    options->perf.plain_samples |= options->attribute.plain_samples;
    options->perf.keep_foreign_memory |= options->attribute.keep_foreign_memory;
}

static hw_error *open_headers(struct hw_job *job, const char *binary_path,
                              const struct hw_job_options *options, const struct hw_env *env)
{
    job->options = *options;
    hw_job_options_complete(&job->options);
    job->env = env;
    job->format = HW_FORMAT_EMPTY;
    job->merge.options.keeps_lone_input = true;
    HW_TRY(hw_binary_open_headers(binary_path, &options->binary, &job->binary));
    if (hw_job_bat(job) && !hw_section_named(job->binary, HW_BAT_SECTION))
        return hw_fail(
            HW_ERR_UNSUPPORTED,
            "%s has been optimized, and has no " HW_BAT_SECTION
            " that leads back to its input: pass --enable-bat to llvm-bolt, or profile the input",
            binary_path);
    return NULL;
}

static hw_error *analyse_binary(struct hw_job *job)
{
    HW_TRY(hw_binary_analyse(job->binary, job->env));
    HW_TRY(hw_cfgs_init(&job->cfgs, job->binary, &job->options.cfg));
    return hw_job_bat(job) ? hw_bat_read(job->binary, &job->bat) : NULL;
}

hw_error *hw_job_open(struct hw_job *job, const char *binary_path,
                      const struct hw_job_options *options, const struct hw_env *env)
{
    HW_TRY(open_headers(job, binary_path, options, env));
    return analyse_binary(job);
}

void hw_job_close(struct hw_job *job)
{
    hw_counts_free(&job->counts);
    hw_profile_free(&job->profile);
    hw_merge_free(&job->merge);
    hw_traces_free(&job->traces);
    hw_bat_free(&job->bat);
    hw_cfgs_free(&job->cfgs);
    hw_binary_close(job->binary);
    free((char *)job->first_input);
    *job = (struct hw_job){0};
}

static hw_error *note_input(struct hw_job *job, const char *name, enum hw_format format)
{
    if (format == HW_FORMAT_PREAGG)
        format = HW_FORMAT_PERF;
    if (job->format == HW_FORMAT_EMPTY) {
        free((char *)HW_TAKE(job->first_input));
        job->first_input = HW_NEED(strdup(name));
        job->format = format;
    }
    if (format == job->format || format == HW_FORMAT_EMPTY)
        return NULL;
    return hw_fail(
        HW_ERR_MISMATCH,
        "%s and %s are different kinds of profile: convert one to the other's kind, and merge them",
        job->first_input, name);
}

hw_error *hw_job_add_traces(struct hw_job *job, const char *name, struct hw_traces *part)
{
    HW_TRY(note_input(job, name, HW_FORMAT_PERF));
    HW_TRY(hw_traces_settle(part));
    if (!job->options.allow_empty)
        HW_TRY(hw_check_reach(job->binary, part, name));
    if (!part->vouched_for && !job->options.perf.ignore_build_id)
        HW_TRY(hw_check_fit(job->binary, part, name));
    return hw_traces_absorb(&job->traces, part);
}

// One input on its way in. Reading it needs only the binary's headers.
struct reading {
    struct hw_job *job;
    const char *path, *name;
    enum hw_format format;
    struct hw_traces traces;
};

static void reading_free(struct reading *reading)
{
    hw_traces_free(&reading->traces);
}

// `input` is NULL for a directory.
static hw_error *read_content(struct reading *reading, struct hw_input *input)
{
    struct hw_job *job = reading->job;
    reading->name = input ? input->name : reading->path;
    reading->format = HW_FORMAT_PERF;
    if (input)
        HW_TRY(hw_format_detect(input, &reading->format));
    HW_TRY(note_input(job, reading->name, reading->format));
    struct hw_build_id id =
        job->options.perf.ignore_build_id ? (struct hw_build_id){0} : job->binary->build_id;
    if (reading->format == HW_FORMAT_PREAGG)
        HW_TRY(hw_preagg_read(input, &id, &reading->traces));
    else if (reading->format == HW_FORMAT_PERF)
        HW_TRY(hw_perf_read(reading->path, input, job->binary, &job->options.perf, job->env,
                            &reading->traces));
    else
        HW_TRY(hw_merge_add_input(&job->merge, input, 1));
    return hw_traces_settle(&reading->traces);
}

static hw_error *read_path(void *context)
{
    struct reading *reading = context;
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_perf_open(reading->path, &input));
    return read_content(reading, input);
}

static hw_error *finish_reading(struct reading *reading)
{
    if (hw_format_has_addresses(reading->format))
        HW_TRY(hw_job_add_traces(reading->job, reading->name, &reading->traces));
    hw_stage_done(reading->job->env, "read the binary and the profile");
    return NULL;
}

hw_error *hw_job_read_input(struct hw_job *job, struct hw_input *input)
{
    HW_SCOPED(reading_free) struct reading reading = {job, input->name};
    HW_TRY(read_content(&reading, input));
    return finish_reading(&reading);
}

hw_error *hw_job_read(struct hw_job *job, const char *path)
{
    HW_SCOPED(reading_free) struct reading reading = {job, path};
    HW_TRY(read_path(&reading));
    return finish_reading(&reading);
}

static hw_error *analyse_meanwhile(void *reading)
{
    return analyse_binary(((struct reading *)reading)->job);
}

hw_error *hw_job_open_reading(struct hw_job *job, const char *binary_path, const char *profile_path,
                              const struct hw_job_options *options, const struct hw_env *env)
{
    HW_SCOPED(reading_free) struct reading reading = {job, profile_path};
    HW_TRY(open_headers(job, binary_path, options, env));
    HW_TRY(hw_side_by_side(env, analyse_meanwhile, read_path, &reading));
    return finish_reading(&reading);
}

static hw_error *gather_profile(struct hw_job *job)
{
    if (!hw_job_has_recording(job)) {
        HW_TRY(hw_merge_finish(&job->merge, job->env));
        job->profile = job->merge.profile;
        job->merge.profile = (struct hw_profile){0};
        return NULL;
    }
    HW_TRY(hw_traces_settle(&job->traces));
    return hw_attribute(&job->cfgs, hw_job_bat(job), &job->traces, &job->options.attribute,
                        job->env, &job->profile, &job->stats);
}

static void warn_of_losses(const struct hw_job *job)
{
    const struct hw_attribute_stats *stats = &job->stats;
    if (hw_profile_is_saturated(&job->profile))
        hw_warn(job->env, "some counts add up to more than 2^63 - 1, and have been held there");
    if (stats->unused_samples)
        hw_warn(job->env,
                "%" PRIu64 " plain samples are left out, because a profile has either those or "
                "branches; --ba takes them instead",
                stats->unused_samples);
    if (stats->unused_traces)
        hw_warn(job->env, "%" PRIu64 " branches are left out, because --ba asks for plain samples",
                stats->unused_traces);
}

static hw_error *refuse_empty(const struct hw_job *job)
{
    const struct hw_traces *traces = &job->traces;
    const char *input = job->first_input ? job->first_input : "the profile";
    const char *way_out = "To go on all the same, convert and report take --allow-empty";
    if (job->format == HW_FORMAT_PERF && !traces->stats.samples && !traces->stats.records &&
        !traces->traces.count && !traces->samples.count)
        return hw_fail(HW_ERR_MISMATCH,
                       "%s has no samples at all: record for longer, or sample more often. %s",
                       input, way_out);
    return hw_fail(HW_ERR_MISMATCH,
                   "%s has no %s in the code of %s. If the time goes to a library, name that: "
                   "`hotweld inspect` lists them. %s",
                   input, job->stats.unused_traces ? "plain samples" : "counts", job->binary->path,
                   way_out);
}

hw_error *hw_job_attribute(struct hw_job *job)
{
    const struct hw_profile *profile = &job->profile;
    HW_TRY(gather_profile(job));
    if (!profile->branches.count && !profile->samples.count && !profile->yaml_funcs.count &&
        !job->options.allow_empty)
        return refuse_empty(job);
    warn_of_losses(job);
    return NULL;
}

hw_error *hw_job_count(struct hw_job *job)
{
    if (job->counts.cfgs)
        return NULL;
    if (job->format == HW_FORMAT_YAML && hw_job_bat(job))
        return hw_fail(HW_ERR_MISMATCH,
                       "%s is an optimized binary, and YAML describes the input of one: give that "
                       "input with %s",
                       job->binary->path, job->first_input);
    HW_TRY((job->format == HW_FORMAT_YAML ? hw_counts_from_yaml : hw_counts_from_records)(
        &job->counts, &job->cfgs, &job->profile, job->env));
    hw_stage_done(job->env, "lay the counts over the CFGs");
    return NULL;
}

void hw_job_replace_counts(struct hw_job *job, struct hw_counts *counts)
{
    HW_SCOPED(hw_profile_free) struct hw_profile old = job->profile;
    job->profile = (struct hw_profile){.kind = counts->kind};
    if (counts->kind == old.kind) {
        job->profile.events = old.events;
        old.events = (struct hw_strings){0};
    }
    hw_counts_free(&job->counts);
    job->counts = *counts;
    *counts = (struct hw_counts){0};
    job->format = HW_FORMAT_PERF; // like attributed records, these are made for this binary
    hw_traces_free(&job->traces);
}
