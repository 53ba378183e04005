#include "pipeline/record.h"

#include "record/hardware.h"

bool hw_prefers_branch_hardware(const struct hw_env *env)
{
    if (!hw_has_branch_hardware())
        return false;
    HW_AUTO(hw_error_free) hw_error *error = hw_perf_check();
    if (error)
        hw_warn(env, "%s; emulating instead", error->message);
    return !error;
}

hw_error *hw_record_program(const struct hw_record_options *options, const struct hw_env *env,
                            struct hw_record_outcome *outcome)
{
    static const int own_streams[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    struct hw_record_options sharing = *options;
    sharing.streams = options->streams ?: own_streams;
    return hw_prefers_branch_hardware(env) ? hw_perf_record(&sharing, outcome)
                                           : hw_record(&sharing, env, outcome);
}
