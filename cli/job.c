// From the flags to a job that has been attributed.
#include "job.h"

#include "base/output.h"
#include "trace/perf/locate.h"
#include "trace/perf/objects.h"

hw_error *cli_job_take_binary(const struct cli *cli, const char *what, struct cli_job_flags *flags)
{
    HW_TRY(cli_expect_operands(cli, 1, 1, what));
    flags->binary = cli->operands.at[0];
    return NULL;
}

hw_error *cli_job_check_output(const struct cli_job_flags *flags, const char *output)
{
    if (!output)
        return NULL;
    const char *const binaries[] = {flags->binary, flags->options.binary.debug_file,
                                    flags->old_binary, flags->old_debug_file};
    HW_EACH_OF (binary, binaries, HW_COUNT(binaries))
        if (*binary)
            HW_TRY(hw_output_check_distinct(output, *binary));
    HW_EACH (profile, &flags->profiles)
        HW_TRY(hw_output_check_distinct(output, *profile));
    return NULL;
}

// A separate debug file stands for the program that has its build-id.
static hw_error *open_job(struct cli *cli, const struct cli_job_flags *flags, struct hw_job *job)
{
    const char *binary = flags->binary;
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

hw_error *cli_job_load(struct cli *cli, const struct cli_job_flags *flags, struct hw_job *job)
{
    if (flags->profiles.count == 0)
        return cli_fail_missing(cli, "-p PROFILE");
    HW_TRY(open_job(cli, flags, job));
    HW_EACH_OF (profile, flags->profiles.at + 1, flags->profiles.count - 1)
        HW_TRY(hw_job_read(job, *profile));
    return hw_job_attribute(job);
}
