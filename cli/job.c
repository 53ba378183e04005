#include "job.h"

#include "base/output.h"
#include "trace/perf/locate.h"
#include "trace/perf/objects.h"

hw_error *cli_job_check_output(const struct cli_job_flags *flags, const char *binary,
                               const char *output)
{
    if (!output)
        return NULL;
    if (flags->options.binary.debug_file)
        HW_TRY(hw_output_check_distinct(output, flags->options.binary.debug_file));
    HW_EACH (profile, &flags->profiles)
        HW_TRY(hw_output_check_distinct(output, *profile));
    return hw_output_check_distinct(output, binary);
}

hw_error *cli_job_check_outputs(const struct cli_job_flags *flags, const char *binary,
                                const struct cli_output_flags *output)
{
    HW_TRY(cli_job_check_output(flags, binary, output->path));
    return cli_job_check_output(flags, binary, output->yaml_path);
}

// A separate debug file stands for the program that has its build-id.
static hw_error *open_job(struct cli *cli, const struct cli_job_flags *flags, const char *binary,
                          struct hw_job *job)
{
    struct hw_identity identity = hw_identity_on_disk(binary);
    if (identity.has_code || identity.build_id.size == 0)
        return hw_job_open_reading(job, binary, flags->profiles.at[0], &flags->options, &cli->env);
    HW_SCOPED(hw_located_free) struct hw_located twin = {0};
    HW_TRY(hw_locate_twin(binary, &identity.build_id, flags->profiles.at, flags->profiles.count,
                          flags->symfs, &twin));
    cli_say(cli, "taking the code of %s from %s", binary, hw_buf_text(&twin.path));
    struct hw_job_options options = flags->options;
    options.binary.debug_file = twin.identity.has_symbols ? NULL : binary;
    return hw_job_open_reading(job, hw_buf_text(&twin.path), flags->profiles.at[0], &options,
                               &cli->env);
}

hw_error *cli_job_load(struct cli *cli, const struct cli_job_flags *flags, const char *binary,
                       struct hw_job *job)
{
    if (flags->profiles.count == 0)
        return cli_fail_missing(cli, "-p PROFILE");
    HW_TRY(open_job(cli, flags, binary, job));
    HW_EACH_OF (profile, flags->profiles.at + 1, flags->profiles.count - 1)
        HW_TRY(hw_job_read(job, *profile));
    return hw_job_attribute(job);
}

static void summarize_reading(struct cli *cli, const struct hw_read_stats *read)
{
    static const char *const reasons[] = {
#define X(name, reason) reason,
        HW_DROPS(X)
#undef X
    };
    if (read->records)
        cli_say(cli, "read %" PRIu64 " pre-aggregated records", read->records);
    if (read->samples == 0)
        return;
    uint64_t used = read->samples;
    for (size_t i = 0; i < HW_DROP_COUNT; i++)
        used -= read->dropped[i];
    cli_say(cli, "read %" PRIu64 " samples, and used %" PRIu64 " with %" PRIu64 " branch entries",
            read->samples, used, read->branch_entries);
    for (size_t i = 0; i < HW_DROP_COUNT; i++)
        if (read->dropped[i])
            cli_say(cli, "  dropped %" PRIu64 " (%.1f%%) %s", read->dropped[i],
                    hw_percent(read->dropped[i], read->samples), reasons[i]);
}

static void say_share(struct cli *cli, uint64_t part, uint64_t whole, const char *what)
{
    if (part)
        cli_say(cli, "  %" PRIu64 " (%.1f%%) %s", part, hw_percent(part, whole), what);
}

void cli_job_summarize(struct cli *cli, const struct hw_job *job)
{
    const struct hw_attribute_stats *stats = &job->stats;
    summarize_reading(cli, &job->traces.stats);
    if (stats->ranges) {
        cli_say(cli, "followed %" PRIu64 " of %" PRIu64 " fall-throughs",
                stats->ranges - HW_MIN(stats->ranges, stats->mismatching + stats->out_of_range),
                stats->ranges);
        say_share(cli, stats->out_of_range, stats->ranges, "lie outside the binary's functions");
        say_share(cli, stats->mismatching, stats->ranges,
                  "are not a path through a function's CFG");
    }
    if (stats->samples) {
        cli_say(cli, "placed %" PRIu64 " of %" PRIu64 " plain samples",
                stats->samples - stats->samples_out_of_range, stats->samples);
        say_share(cli, stats->samples_out_of_range, stats->samples,
                  "lie outside the binary's functions");
    }
    if (stats->unused_samples)
        hw_warn(&cli->env,
                "%" PRIu64 " plain samples are left out, because a profile has either those or "
                "branches; --ba takes them instead",
                stats->unused_samples);
    if (stats->unused_traces)
        hw_warn(&cli->env, "%" PRIu64 " branches are left out, because --ba asks for plain samples",
                stats->unused_traces);
}

static hw_error *stage(struct hw_job *job, const char *path, const struct hw_write_options *options,
                       struct hw_output **output)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(hw_output_check_distinct(path, job->binary->path)); // which may have been searched for
    HW_TRY(hw_output_open_text(path, &text, output));
    HW_TRY(hw_job_write(job, options, &text));
    return hw_output_finish_text(*output, &text);
}

static void say_written(struct cli *cli, const struct hw_job *job, const struct hw_output *output,
                        enum hw_format format)
{
    const struct hw_profile *profile = &job->profile;
    if (format == HW_FORMAT_YAML)
        cli_say(cli, "wrote %zu functions to %s", profile->outlines.count, output->name);
    else if (format == HW_FORMAT_FDATA)
        cli_say(cli, "wrote %zu records to %s", hw_profile_record_count(profile), output->name);
    else
        cli_say(cli, "wrote %zu distinct traces to %s",
                job->traces.traces.count + job->traces.samples.count, output->name);
}

static void warn_of_missing_probes(struct cli *cli, const struct hw_binary *binary)
{
    if (hw_section_named(binary, ".pseudo_probe"))
        return;
    hw_warn(&cli->env, "%s has no pseudo probes to write: %s", binary->path,
            binary->is_rewritten
                ? "to add those of the original, convert the result once more with that binary"
                : "they come from clang -fpseudo-probe-for-profiling, and strip removes them");
}

// Flags that are valid, but do not give what they suggest.
static void warn_of_surprises(struct cli *cli, const struct hw_job *job,
                              const struct cli_output_flags *flags)
{
    bool is_yaml = flags->options.format == HW_FORMAT_YAML;
    if (flags->path && !is_yaml &&
        (hw_ends_with(flags->path, ".yaml") || hw_ends_with(flags->path, ".yaml.zst")))
        hw_warn(&cli->env, "%s is not YAML, despite its name: use -w, or --profile-format=yaml",
                flags->path);
    if (!flags->options.outline.with_probes)
        return;
    if (is_yaml || flags->yaml_path)
        warn_of_missing_probes(cli, job->binary);
    else
        hw_warn(&cli->env, "only YAML holds pseudo probes: use -w, or --profile-format=yaml");
}

hw_error *cli_job_write(struct cli *cli, struct hw_job *job, const struct cli_output_flags *flags)
{
    HW_AUTO(hw_output_close) struct hw_output *first = NULL;
    HW_AUTO(hw_output_close) struct hw_output *yaml = NULL;
    struct hw_write_options as_yaml = flags->options;
    as_yaml.format = HW_FORMAT_YAML;
    if (flags->path && flags->yaml_path && strcmp(flags->path, flags->yaml_path) == 0 &&
        strcmp(flags->path, "/dev/null") != 0)
        return hw_fail(HW_ERR_USAGE, "-o and -w both name %s", flags->path);
    if (flags->path)
        HW_TRY(stage(job, flags->path, &flags->options, &first));
    if (flags->yaml_path)
        HW_TRY(stage(job, flags->yaml_path, &as_yaml, &yaml));
    if (first) {
        HW_TRY(hw_output_commit(first));
        say_written(cli, job, first, flags->options.format);
    }
    if (yaml) {
        HW_TRY(hw_output_commit(yaml));
        say_written(cli, job, yaml, HW_FORMAT_YAML);
    }
    warn_of_surprises(cli, job, flags);
    hw_stage_done(&cli->env, "write");
    return NULL;
}
