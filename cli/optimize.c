#include "pipeline/optimize.h"

#include "pipeline/page.h"
#include "report/report.h"
#include "sources.h"
#include "summary.h"

static void say_rewritten(struct cli *cli, const struct hw_binary *binary,
                          const struct hw_rewritten *result,
                          const struct hw_rewrite_summary *summary)
{
    HW_SCOPED(hw_buf_free) struct hw_buf table = {0};
    hw_dyno_write(&summary->before, &summary->after, &table);
    if (summary->weight && !table.failed)
        cli_say(cli, "%.*s", (int)table.size - 1, table.data);
    const struct hw_func_group *moved = &summary->by_skip[HW_SKIP_NONE];
    cli_say(cli,
            "moved %" PRIu64 " hot bytes of %" PRIu32 " functions; redirected %" PRIu32
            " jump table entries, and the pointers to %" PRIu32 " functions",
            result->hot_size, moved->func_count, result->table_entries, result->new_addresses);
    if (result->inlined_calls || result->promoted_calls)
        cli_say(cli,
                "inlined %" PRIu32 " calls, and made %" PRIu32
                " indirect ones direct for their usual target",
                result->inlined_calls, result->promoted_calls);
    if (summary->left_count == 0)
        return;
    cli_say(cli, "left alone %" PRIu32 " function%s, with %.1f%% of the profile",
            summary->left_count, summary->left_count == 1 ? "" : "s",
            hw_percent(summary->weight - moved->weight, summary->weight));
    for (enum hw_skip skip = HW_SKIP_NONE + 1; skip < HW_SKIP_COUNT; skip++)
        cli_say_func_group(cli, binary, &summary->by_skip[skip], summary->weight,
                           hw_skip_reason(skip));
}

static void say_optimized(struct cli *cli, const struct hw_optimize_request *request,
                          const struct hw_optimized *result)
{
    const struct hw_mixing_stats *stats = &result->profile.stats;
    cli_say_intake(cli, request->sources.binary, &result->target, &stats->intake);
    cli_judge_length(cli, stats->unseen);
    if (stats->is_remapped) {
        cli_say(cli, "the profile is of another build, and is remapped");
        cli_say_remapped(cli, &stats->remapped);
    }
    if (stats->inferred.samples)
        cli_say(cli, "inferred branch counts from %" PRIu64 " plain samples",
                stats->inferred.samples);
    if (request->writes_order) {
        cli_say(cli, "wrote the order of %zu functions to %s", result->ordered, request->output);
        return;
    }
    say_rewritten(cli, result->target.binary, &result->rewritten, &result->summary);
    const struct hw_debug_file *debug_file = &result->rewritten.debug_file;
    if (debug_file->path)
        cli_say(cli, "wrote %s, from %s", debug_file->path, debug_file->source.path);
    cli_say(cli, "wrote %s", request->output);
}

hw_error *cli_optimize_binary(struct cli *cli, const struct hw_optimize_request *request)
{
    HW_SCOPED(hw_optimized_free) struct hw_optimized result = {0};
    HW_TRY(hw_optimize(request, &cli->env, &result));
    say_optimized(cli, request, &result);
    return NULL;
}

static hw_error *optimize_one(struct cli *cli, struct hw_optimize_request *request,
                              const char *order)
{
    HW_TRY(cli_take_binary(cli, "the binary", &request->sources));
    if (!request->output && !order)
        return cli_fail_missing(cli, "-o OUT");
    if (request->output && order)
        return hw_fail(HW_ERR_USAGE, "give either -o FILE or --function-order FILE");
    if (!request->seed)
        HW_TRY(cli_expect_profiles(cli, &request->sources));
    else if (request->sources.profiles.count > 0)
        return hw_fail(HW_ERR_USAGE, "--shuffle takes no profile");
    request->output = request->output ?: order;
    request->writes_order = order;
    return cli_optimize_binary(cli, request);
}

static hw_error *optimize_all(struct cli *cli, struct hw_optimize_request *request,
                              const char *order, const char *page)
{
    if (order || request->seed)
        return hw_fail(HW_ERR_USAGE, "--all does not go with %s",
                       order ? "--function-order" : "--shuffle");
    if (!request->output)
        return cli_fail_missing(cli, "-o DIR");
    HW_TRY(cli_take_all(cli, request->output, &request->sources));
    if (page)
        HW_TRY(hw_check_output(&request->sources, page));
    HW_SCOPED(hw_optimized_all_free) struct hw_optimized_all result = {0};
    hw_error *error = hw_optimize_all(&request->sources, request->output, page, &cli->env, &result);
    cli->quiet &= !error; // the summary has the reasons
    if (!error || error->kind == HW_ERR_MISMATCH)
        cli_say_optimized_all(cli, &result, error ? NULL : request->output);
    if (!error)
        cli_say(cli,
                "next: `hotweld compare %s -- COMMAND...` times them, and `hotweld run` uses them",
                request->output);
    return error || !page ? error : hw_page_save(page, &result, NULL, NULL);
}

static void request_free(struct hw_optimize_request *request)
{
    hw_sources_free(&request->sources);
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(request_free) struct hw_optimize_request request = {0};
    const char *order = NULL, *page = NULL;
    bool takes_all = false;
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_SOURCE_FLAGS(&request.sources),
        CLI_TEXT("o", "FILE", &request.output, "the optimized binary"),
        CLI_SWITCH("all", &takes_all, "with no BINARY: optimize each file that ran, into the directory -o"),
        CLI_TEXT("html", "FILE", &page, "with --all: write a web page of what was moved and left"),
        CLI_TEXT("function-order", "FILE", &order, "instead, write the order of the hot functions for a linker"),
        CLI_OLD_BINARY_FLAGS(&request.sources),
        CLI_TEXT("skip-funcs", "RE,...", &request.sources.options.cfg.skip_funcs, "leave these functions alone"),
        CLI_SWITCH("no-huge-pages", &request.sources.options.keeps_small_pages, "keep all address randomization, and gain a little less"),
        CLI_NUMBER("shuffle", "SEED", &request.seed, NULL), // for tests: a random layout, from a SEED above 0
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    if (page && !takes_all)
        return hw_fail(HW_ERR_USAGE, "--html needs --all; for one file, see `hotweld report`");
    return takes_all ? optimize_all(cli, &request, order, page)
                     : optimize_one(cli, &request, order);
}

const struct cli_command cli_optimize = {
    .name = "optimize",
    .summary = "turn a profile into a faster binary",
    .usage = "BINARY -p PROFILE... -o OUT  or  --all -p PROFILE... -o DIR",
    .details =
        "Copies the hot code of a program or shared object to a new segment, in the order\n"
        "in which it runs. Symbols and link-time relocations are not needed. A stale profile is\n"
        "remapped. For the next round, record OUT and give the same command. --all does this for\n"
        "every file of a recording, and makes a directory for `hotweld run` and `hotweld compare`.",
    .example = "hotweld optimize ./server -p perf.data -o server.fast",
    .run = run,
};
