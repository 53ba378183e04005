#include "instrument.h"

#include "sources.h"
#include "summary.h"

static void say_exactness(struct cli *cli, const struct hw_binary *binary,
                          const struct hw_exactness *exactness)
{
    const struct hw_func_group *counted = &exactness->by_skip[HW_SKIP_NONE];
    const struct hw_func_group *exact = &exactness->by_leak[HW_LEAK_NONE];
    cli_say(cli,
            "counts %" PRIu32 " edges and %" PRIu32 " indirect calls and jumps in %" PRIu32
            " functions; exactly in %.2f%% of the code",
            exactness->counters, exactness->indirect_sites, counted->func_count,
            hw_percent(exact->weight, exactness->weight));
    uint32_t leaky = counted->func_count - exact->func_count;
    if (exact->weight < counted->weight)
        cli_say(cli, "may lose counts in %" PRIu32 " function%s", leaky, leaky == 1 ? "" : "s");
    for (enum hw_leak leak = HW_LEAK_NONE + 1; leak < HW_LEAK_COUNT; leak++)
        cli_say_func_group(cli, binary, &exactness->by_leak[leak], exactness->weight,
                           hw_leak_reason(leak));
    if (counted->weight < exactness->weight)
        cli_say(cli, "counts nothing in the functions that are left alone");
    for (enum hw_skip skip = HW_SKIP_NONE + 1; skip < HW_SKIP_COUNT; skip++)
        cli_say_func_group(cli, binary, &exactness->by_skip[skip], exactness->weight,
                           hw_skip_reason(skip));
}

hw_error *cli_instrument_binary(struct cli *cli, const struct hw_instrument_request *request)
{
    HW_SCOPED(hw_instrumented_free) struct hw_instrumented result = {0};
    HW_TRY(hw_instrument(request, &cli->env, &result));
    say_exactness(cli, result.target.binary, &result.exactness);
    cli_say(cli, "wrote %s, which will add its counts to %s%s", request->output, request->file.path,
            request->file.appends_pid ? ".PID.fdata" : "");
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    struct hw_instrument_request request = {.file.path = HW_DEFAULT_COUNTS_FILE};
    struct hw_load_options *options = &request.sources.options;
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_TEXT("o", "FILE", &request.output, "the instrumented binary"),
        CLI_TEXT("counts", "FILE", &request.file.path, "where it adds its counts (default: " HW_DEFAULT_COUNTS_FILE ")"),
        CLI_SWITCH("append-pid", &request.file.appends_pid, "each process writes to FILE.PID.fdata instead"),
        CLI_NUMBER("interval", "SECONDS", &request.file.interval, "also write this often, and after the program has been killed"),
        CLI_SWITCH("last-interval", &request.file.keeps_last_interval, "the counts of each interval replace the earlier ones"),
        CLI_TEXT("skip-funcs", "RE,...", &options->cfg.skip_funcs, "leave these functions alone"),
        CLI_TEXT("debug-file", "FILE", &options->binary.debug_file, "take the symbols from a separate debug file"),
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_take_binary(cli, "the binary", &request.sources));
    if (!request.output)
        return cli_fail_missing(cli, "-o OUT");
    if (request.file.keeps_last_interval && !request.file.interval)
        return hw_fail(HW_ERR_USAGE, "--last-interval needs --interval SECONDS");
    return cli_instrument_binary(cli, &request);
}

const struct cli_command cli_instrument = {
    .name = "instrument",
    .summary = "make a binary count its own branches",
    .usage = "BINARY -o OUT",
    .details =
        "OUT runs as BINARY does, and at its end adds exact counts of its branches and calls to\n"
        "an fdata file, which is a profile of BINARY. It needs neither perf nor ptrace. BINARY is\n"
        "a program or shared object; symbols and link-time relocations are not needed.",
    .example = "hotweld instrument ./server -o server.counting --counts server.fdata",
    .run = run,
};
