// A job's profile as files: -o and -w.
#include "job.h"

#include "base/output.h"

hw_error *cli_job_check_outputs(const struct cli *cli, const struct cli_job_flags *flags,
                                const struct cli_output_flags *output)
{
    if (!output->path && !output->yaml_path)
        return cli_fail_missing(cli, "-o OUT");
    HW_TRY(cli_job_check_output(flags, output->path));
    return cli_job_check_output(flags, output->yaml_path);
}

// Writes all of an output, for the caller to commit.
static hw_error *prepare(struct hw_job *job, const char *path,
                         const struct hw_write_options *options, struct hw_output **output)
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
        cli_say(cli, "wrote %zu functions to %s", profile->yaml_funcs.count, output->name);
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
    if (!flags->options.yaml.with_probes)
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
        HW_TRY(prepare(job, flags->path, &flags->options, &first));
    if (flags->yaml_path)
        HW_TRY(prepare(job, flags->yaml_path, &as_yaml, &yaml));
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
