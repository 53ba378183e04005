#include "job.h"

#include "base/output.h"
#include "counts/infer/infer.h"
#include "program/names.h"
#include "report/report.h"
#include "rewrite/rewrite.h"

#include <sys/stat.h>

// A profile of which no more than this does not fit is taken as it is.
static const double STALE_PERCENT = 0.1;

enum { MAX_SHOWN_NAME = 80 };

struct request {
    const char *output, *order;
    uint64_t seed; // 0 unless the layout is to be random
};

static hw_error *check_request(const struct cli *cli, const struct request *request,
                               const struct cli_job_flags *input)
{
    if (!request->output && !request->order)
        return cli_fail_missing(cli, "-o OUT");
    if (request->output && request->order)
        return hw_fail(HW_ERR_USAGE, "give either -o FILE or --function-order FILE");
    if (!request->seed && input->profiles.count == 0)
        return cli_fail_missing(cli, "-p PROFILE");
    if (request->seed && input->profiles.count > 0)
        return hw_fail(HW_ERR_USAGE, "--shuffle takes no profile");
    return cli_job_check_output(input, request->output ?: request->order);
}

static hw_error *check_binary(const struct request *request, const struct hw_binary *binary)
{
    if (request->output)
        return hw_check_rewritable(binary);
    if (binary->is_rewritten || binary->symbols.count == 0)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s is %s; an order for the linker needs the file as the linker wrote it",
                       binary->path, binary->is_rewritten ? "already optimized" : "stripped");
    return NULL;
}

static hw_error *remap(struct cli *cli, const struct cli_job_flags *input, struct hw_job *job)
{
    cli_say(cli, "the profile is of another build, and is remapped");
    return cli_job_remap(cli, input, job);
}

// Reads profiles that come without an old binary, and remaps them if they turn out to be stale.
static hw_error *load(struct cli *cli, const struct cli_job_flags *input, struct hw_job *job)
{
    HW_EACH (profile, &input->profiles)
        HW_TRY(hw_job_read(job, *profile));
    HW_TRY(hw_job_attribute(job));
    cli_job_summarize(cli, job);
    cli_job_judge_density(cli, job, HW_ENOUGH_DENSITY);
    HW_TRY(hw_job_count(job));
    if (job->format == HW_FORMAT_PERF)
        return NULL;
    struct hw_staleness staleness = hw_counts_staleness(&job->counts);
    if (hw_percent(staleness.stale, staleness.total) > STALE_PERCENT)
        HW_TRY(remap(cli, input, job));
    return hw_restore_fall_throughs(&job->counts);
}

static hw_error *follow_profile(struct cli *cli, const struct cli_job_flags *input,
                                struct hw_job *job, struct hw_layout *layout)
{
    HW_TRY(input->old_binary ? remap(cli, input, job) : load(cli, input, job));
    struct hw_infer_stats inferred;
    HW_TRY(hw_infer(job, &inferred));
    if (inferred.samples)
        cli_say(cli, "inferred branch counts from %" PRIu64 " plain samples", inferred.samples);
    return hw_layout_plan(layout, &job->counts, &cli->env);
}

static hw_error *shuffle(struct hw_job *job, uint64_t seed, struct hw_layout *layout)
{
    HW_SCOPED(hw_vec_free) hw_u32_vec all = {0};
    for (uint32_t func = 0; func < job->binary->funcs.count; func++)
        HW_TRY(hw_vec_push(&all, func));
    HW_TRY(hw_counts_init(&job->counts, &job->cfgs, all.at, all.count, job->env));
    return hw_layout_shuffle(layout, &job->counts, seed);
}

static hw_error *write_order(struct cli *cli, const struct hw_job *job,
                             const struct hw_layout *layout, const char *path)
{
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    size_t count = hw_layout_write_symbols(layout, job->binary, &text);
    HW_TRY(hw_output_save(path, &text));
    cli_say(cli, "wrote the order of %zu functions to %s", count, path);
    return NULL;
}

static void say_skipped(struct cli *cli, const struct hw_binary *binary,
                        const struct hw_rewrite_summary *summary, enum hw_skip skip)
{
    const struct hw_func_group *group = &summary->by_skip[skip];
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0}, readable = {0};
    hw_put_func_name(&name, binary, group->heaviest);
    hw_put_short_name(&readable, hw_buf_text(&name), MAX_SHOWN_NAME);
    cli_say(cli, "  %5.1f%%  %" PRIu32 " that %s, such as %s",
            hw_percent(group->weight, summary->weight), group->func_count, hw_skip_reason(skip),
            hw_buf_text(&readable));
}

static void say_summary(struct cli *cli, const struct hw_binary *binary,
                        const struct hw_rewritten *result, const struct hw_rewrite_summary *summary)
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
    if (result->skips.count == moved->func_count)
        return;
    cli_say(cli, "left alone %zu functions, with %.1f%% of the profile",
            result->skips.count - moved->func_count,
            hw_percent(summary->weight - moved->weight, summary->weight));
    for (enum hw_skip skip = HW_SKIP_NONE + 1; skip < HW_SKIP_COUNT; skip++)
        if (summary->by_skip[skip].func_count)
            say_skipped(cli, binary, summary, skip);
}

static hw_error *write_binary(struct cli *cli, const struct hw_job *job,
                              const struct hw_layout *layout, const char *path)
{
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open(path, S_IRUSR | S_IWUSR, &output));
    HW_SCOPED(hw_rewritten_free) struct hw_rewritten result = {0};
    HW_TRY(hw_rewrite(&job->cfgs, layout, &cli->env, output, &result));
    struct hw_rewrite_summary summary = {0};
    HW_TRY(hw_rewrite_summarize(job->binary, layout, &result, &cli->env, &summary));
    hw_stage_done(&cli->env, "count dyno-stats");

    HW_TRY(hw_output_take_mode(output, job->binary->path));
    HW_TRY(hw_output_commit(output));
    say_summary(cli, job->binary, &result, &summary);
    cli_say(cli, "wrote %s", output->name);
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(cli_job_flags_free)
    struct cli_job_flags input = {.options = hw_job_as_run};
    struct request request = {0};
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_JOB_FLAGS(&input),
        CLI_TEXT("o", "FILE", &request.output, "the optimized binary"),
        CLI_TEXT("function-order", "FILE", &request.order, "instead, write the order of the hot functions for a linker"),
        CLI_OLD_BINARY_FLAGS(&input),
        CLI_TEXT("skip-funcs", "RE,...", &input.options.cfg.skip_funcs, "leave these functions alone"),
        CLI_NUMBER("shuffle", "SEED", &request.seed, "for testing: lay all code out at random, from a SEED above 0"),
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_job_take_binary(cli, "the binary", &input));
    HW_TRY(check_request(cli, &request, &input));

    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    HW_SCOPED(hw_layout_free) struct hw_layout layout = {0};
    HW_TRY(hw_job_open(&job, input.binary, &input.options, &cli->env));
    HW_TRY(check_binary(&request, job.binary));
    HW_TRY(request.seed ? shuffle(&job, request.seed, &layout)
                        : follow_profile(cli, &input, &job, &layout));
    return request.order ? write_order(cli, &job, &layout, request.order)
                         : write_binary(cli, &job, &layout, request.output);
}

const struct cli_command cli_optimize = {
    .name = "optimize",
    .summary = "turn a profile into a faster binary",
    .usage = "BINARY -p PROFILE... (-o OUT | --function-order FILE)",
    .details =
        "Copies the hot code of an x86-64 program or shared object to a new segment, in the order\n"
        "in which it runs. Symbols and link-time relocations are not needed. A stale profile is\n"
        "remapped. OUT can be profiled in turn: `hotweld convert` translates back to BINARY.",
    .example = "hotweld optimize ./server -p perf.data -o server.fast",
    .run = run,
};
