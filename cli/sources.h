// The flags of every command that takes a binary and a profile, or writes a profile.
#pragma once

#include "cli.h"
#include "pipeline/convert.h"

// clang-format off
#define CLI_SOURCE_FLAGS(sources) \
    CLI_FILES("p perfdata", "PROFILE...", &(sources)->profiles, "profiles of any kind; may be repeated; - is standard input"), \
    CLI_NUMBER("pid", "N", &(sources)->options.perf.pid, "use only this process of a recording"), \
    CLI_SWITCH("ignore-build-id", &(sources)->options.perf.ignore_build_id, "find the binary in a recording by name alone"), \
    CLI_TEXT("symfs", "DIR", &(sources)->options.symfs, "the root of the paths in a recording, such as a container's"), \
    CLI_TEXT("debug-file", "FILE", &(sources)->options.binary.debug_file, "take the symbols from a separate debug file")

#define CLI_OLD_BINARY_FLAGS(sources) \
    CLI_TEXT("old-binary", "OLD", &(sources)->old_binary, "the build that was profiled"), \
    CLI_TEXT("old-debug-file", "FILE", &(sources)->old_debug_file, "--debug-file, for the old binary")

#define CLI_OUTPUT_FLAGS(outputs, formats) \
    CLI_TEXT("o", "FILE", &(outputs)->path, "the output; a .zst name compresses it; - is standard output"), \
    CLI_TEXT("w", "FILE", &(outputs)->yaml_path, "also write YAML"), \
    CLI_CHOICE("profile-format", formats, &(outputs)->options.format, "the format of -o (default: fdata)"), \
    CLI_SWITCH("profile-use-dfs", &(outputs)->options.yaml.dfs_order, "number YAML blocks depth first"), \
    CLI_SWITCH("profile-write-pseudo-probes", &(outputs)->options.yaml.with_probes, "put pseudo probes and inline trees in YAML"), \
    CLI_CHOICE("probe-encoding", "llvm22|bitmask", &(outputs)->options.probe_encoding, "how to write those; LLVM 20 and 21 read bitmask")
// clang-format on

// Takes the binary from the one operand. `what` names it if it is missing.
hw_error *cli_take_binary(const struct cli *cli, const char *what, struct hw_sources *sources);

// For --all: the operands are more profiles. Fails if one is a binary, if there are none,
// if `dir` is standard output, or if a flag is about a single binary.
hw_error *cli_take_all(const struct cli *cli, const char *dir, struct hw_sources *sources);

hw_error *cli_expect_profiles(const struct cli *cli, const struct hw_sources *sources);
// Fails unless there is -o or -w.
hw_error *cli_expect_outputs(const struct cli *cli, const struct hw_profile_outputs *outputs);
