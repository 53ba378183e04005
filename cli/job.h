// The flags and steps of every command that takes a binary and a profile.
#pragma once

#include "cli.h"
#include "counts/job.h"

struct cli_job_flags {
    const char *binary;
    cli_words profiles;
    const char *symfs;
    const char *old_binary, *old_debug_file; // of the build that was profiled, if it is another
    struct hw_job_options options;
};

static inline void cli_job_flags_free(struct cli_job_flags *flags)
{
    hw_vec_free(&flags->profiles);
}

// clang-format off
#define CLI_JOB_FLAGS(flags) \
    CLI_SEVERAL("p perfdata", "PROFILE...", &(flags)->profiles, "profiles of any kind; may be repeated; - is standard input"), \
    CLI_NUMBER("pid", "N", &(flags)->options.perf.pid, "use only this process of a recording"), \
    CLI_SWITCH("ignore-build-id", &(flags)->options.perf.ignore_build_id, "find the binary in a recording by name alone"), \
    CLI_TEXT("symfs", "DIR", &(flags)->symfs, "the root of the paths in a recording, such as a container's"), \
    CLI_TEXT("debug-file", "FILE", &(flags)->options.binary.debug_file, "take the symbols from a separate debug file")

#define CLI_OLD_BINARY_FLAGS(flags) \
    CLI_TEXT("old-binary", "OLD", &(flags)->old_binary, "the build that was profiled"), \
    CLI_TEXT("old-debug-file", "FILE", &(flags)->old_debug_file, "--debug-file, for the old binary")

struct cli_output_flags {
    const char *path, *yaml_path;
    struct hw_write_options options;
};

#define CLI_OUTPUT_FLAGS(flags, formats) \
    CLI_TEXT("o", "FILE", &(flags)->path, "the output; a .zst name compresses it; - is standard output"), \
    CLI_TEXT("w", "FILE", &(flags)->yaml_path, "also write YAML"), \
    CLI_CHOICE("profile-format", formats, &(flags)->options.format, "the format of -o (default: fdata)"), \
    CLI_SWITCH("profile-use-dfs", &(flags)->options.yaml.dfs_order, "number YAML blocks depth first"), \
    CLI_SWITCH("profile-write-pseudo-probes", &(flags)->options.yaml.with_probes, "put pseudo probes and inline trees in YAML"), \
    CLI_CHOICE("probe-encoding", "llvm22|bitmask", &(flags)->options.probe_encoding, "how to write those; LLVM 20 and 21 read bitmask")
// clang-format on

// Takes the binary from the one operand. `what` names it if it is missing.
hw_error *cli_job_take_binary(const struct cli *cli, const char *what, struct cli_job_flags *flags);

// Fails if `output`, which may be NULL, names any of the inputs.
hw_error *cli_job_check_output(const struct cli_job_flags *flags, const char *output);

// Opens the binary, reads every profile and attributes them.
hw_error *cli_job_load(struct cli *cli, const struct cli_job_flags *flags, struct hw_job *job);

// job_summary.c

// Accounts for every sample that the job has read.
void cli_job_summarize(struct cli *cli, const struct hw_job *job);
// Asks for a longer recording if the density of a branch profile is less than `enough`.
void cli_job_judge_density(struct cli *cli, const struct hw_job *job, double enough);

// job_remap.c

// Gives `job` a profile that fits its binary. With an old binary, this reads the profiles, and the
// job has only been opened. Without one, the job has been loaded with them.
hw_error *cli_job_remap(struct cli *cli, const struct cli_job_flags *flags, struct hw_job *job);

// job_write.c

// Fails unless there is -o or -w, and neither names an input.
hw_error *cli_job_check_outputs(const struct cli *cli, const struct cli_job_flags *flags,
                                const struct cli_output_flags *output);
// Writes -o and -w: both or neither.
hw_error *cli_job_write(struct cli *cli, struct hw_job *job, const struct cli_output_flags *flags);
