#include "convert_all.h"
#include "job.h"

#include "counts/infer/infer.h"
#include "report/report.h"

struct convert_flags {
    struct cli_job_flags input;
    struct cli_output_flags output;
    bool takes_all, infers, hides_density;
    double least_density;
};

static void convert_flags_free(struct convert_flags *flags)
{
    cli_job_flags_free(&flags->input);
}

static hw_error *parse(struct cli *cli, struct convert_flags *given)
{
    struct hw_job_options *job = &given->input.options;
    const struct cli_flag flags[] = {
        CLI_JOB_FLAGS(&given->input),
        CLI_OUTPUT_FLAGS(&given->output, "fdata|yaml|preagg"),
        CLI_SWITCH("all", &given->takes_all,
                   "with no BINARY: write a profile for each object, into the directory -o"),
        CLI_SWITCH("ba basic-events nl", &job->attribute.plain_samples,
                   "use plain samples even if there are branch stacks"),
        CLI_SWITCH("infer", &given->infers, "turn plain samples into branch counts"),
        CLI_SWITCH("impute-trace-fall-through", &job->attribute.impute_fall_through,
                   "guess the fall-through after each stack's newest branch"),
        CLI_SWITCH("allow-empty", &job->allow_empty, "accept a profile that misses the binary"),
        CLI_NUMBER("max-samples", "N", &job->perf.max_samples,
                   "use only a recording's first N samples"),
        CLI_TEXT("itrace", "OPTIONS", &job->perf.itrace,
                 "have perf decode an Intel PT or Arm ETM trace"),
        CLI_NEGATED("ignore-interrupt-lbr", &job->perf.keep_kernel_entries,
                    "keep branches to and from the kernel"),
        CLI_NEGATED("parse-mem-profile", &job->perf.skip_memory_events, "leave out memory events"),
        CLI_NEGATED("filter-mem-profile", &job->attribute.keep_foreign_memory,
                    "keep memory events outside the binary"),
        CLI_TEXT("skip-funcs", "RE,...", &job->cfg.skip_funcs,
                 "follow no fall-throughs in these functions"),
        CLI_TEXT("funcs", "RE,...", &job->cfg.only_funcs, "follow fall-throughs only in these"),
        CLI_NEGATED("relocs", &job->binary.ignore_relocs, "ignore link-time relocations"),
        CLI_NEGATED("terminal-trap", &job->cfg.trap_falls_through, "let ud2 fall through"),
        CLI_NEGATED("terminal-x86-hlt", &job->cfg.halt_falls_through, "let hlt fall through"),
        CLI_NEGATED("show-density", &given->hides_density, "do not judge the profile's density"),
        CLI_REAL("profile-density-threshold", "D", &given->least_density,
                 "ask for more samples below this density (default: 60)"),
        CLI_NUMBER("profile-density-cutoff-hot", "N", &job->attribute.hot_per_million,
                   "the counts that density covers, per million (default: 990000)"),
        CLI_IGNORED("pa spe strict lite allow-stripped enable-bat aggregate-only"),
        CLI_IGNORED_VALUE("v heatmap"),
        {0},
    };
    return cli_parse(cli, flags);
}

static hw_error *infer(struct cli *cli, struct hw_job *job)
{
    struct hw_infer_stats stats;
    HW_TRY(hw_infer(job, &stats));
    if (stats.samples)
        cli_say(cli,
                "inferred counts for %" PRIu64 " blocks in %" PRIu64
                " functions, from samples in %" PRIu64 " blocks",
                stats.blocks, stats.funcs, stats.sampled_blocks);
    else
        cli_say(cli,
                "there are no plain samples to infer from; --ba takes them from any recording");
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(convert_flags_free) struct convert_flags flags = {.least_density = HW_ENOUGH_DENSITY};
    HW_TRY(parse(cli, &flags));
    if (!flags.takes_all)
        HW_TRY(cli_job_take_binary(cli, "the binary", &flags.input));
    HW_TRY(cli_job_check_outputs(cli, &flags.input, &flags.output));
    if (flags.takes_all)
        return cli_convert_all(cli, &flags.input, &flags.output, flags.infers);

    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    HW_TRY(cli_job_load(cli, &flags.input, &job));
    cli_job_summarize(cli, &job);
    if (!flags.hides_density)
        cli_job_judge_density(cli, &job, flags.least_density);
    if (flags.infers)
        HW_TRY(infer(cli, &job));
    return cli_job_write(cli, &job, &flags.output);
}

const struct cli_command cli_convert = {
    .name = "convert",
    .summary = "turn recordings and traces into a profile for llvm-bolt",
    .usage = "BINARY -p PROFILE... -o OUT [-w OUT.yaml]",
    .details =
        "Attributes perf.data or pre-aggregated traces to the functions of BINARY, or turns\n"
        "fdata into YAML and back. The profile of an optimized binary describes the binary\n"
        "that it was made from. perf2bolt's flags work, with one dash or two.",
    .example = "hotweld convert ./server -p perf.data -o server.fdata -w server.yaml",
    .run = run,
};
