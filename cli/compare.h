// What `compare` and `try` share.
#pragma once

#include "cli.h"
#include "pipeline/compare.h"

struct cli_race_flags {
    struct hw_race_options options;
    const char *throughput, *latency;
    uint64_t warmup;
    double precision;
    bool takes_cpu_time, as_json;
};

// clang-format off
#define CLI_RACE_FLAGS(flags)                                                                      \
    CLI_REAL("max-time", "SECONDS", &(flags)->options.seconds, "stop timing after about this long (default: 60)"), \
    CLI_REAL("precision", "PERCENT", &(flags)->precision, "go on until the ratio is known this closely"), \
    CLI_REAL("threshold", "RATIO", &(flags)->options.goal.threshold, "exit with status 4 unless the speed-up is surely this or more"), \
    CLI_TEXT("throughput", "RE", &(flags)->throughput, "compare the number that RE finds in the output; more is better"), \
    CLI_TEXT("latency", "RE", &(flags)->latency, "the same, where less is better"),                \
    CLI_SWITCH("cpu-time", &(flags)->takes_cpu_time, "compare user and system time, as on a busy machine"), \
    CLI_TEXT("prepare", "COMMAND", &(flags)->options.prepare, "a shell command to run before each run, untimed"), \
    CLI_NUMBER("warmup", "N", &(flags)->warmup, "run each side N more times before timing begins"), \
    CLI_SWITCH("ignore-output", &(flags)->options.ignores_output, "do not check that the output stays the same"), \
    CLI_SWITCH("ignore-failure", &(flags)->options.ignores_failure, "accept any exit status that stays the same"), \
    CLI_SWITCH("allow-short", &(flags)->options.allows_short, "time a command even if it takes under 5 ms"), \
    CLI_SWITCH("json", &(flags)->as_json, "print JSON")
// clang-format on

// Checks the flags, and completes `flags->options`.
hw_error *cli_take_race_flags(struct cli_race_flags *flags);

// Prints the result, and sets the exit status.
hw_error *cli_show_comparison(struct cli *cli, const struct hw_compare_request *request,
                              const struct hw_race_result *result, bool as_json);
