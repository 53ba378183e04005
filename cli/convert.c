#include "sources.h"
#include "summary.h"

struct convert_flags {
    struct hw_convert_request request;
    bool takes_all, hides_density;
    double least_density;
};

static void convert_flags_free(struct convert_flags *flags)
{
    hw_sources_free(&flags->request.sources);
}

static hw_error *parse(struct cli *cli, struct convert_flags *given)
{
    struct hw_load_options *options = &given->request.sources.options;
    const struct cli_flag flags[] = {
        CLI_SOURCE_FLAGS(&given->request.sources),
        CLI_OUTPUT_FLAGS(&given->request.outputs, "fdata|yaml|preagg|llvm|gcc|pprof"),
        CLI_NUMBER("gcov-version", "2|3", &given->request.outputs.options.gcov_version,
                   "for GCC 12 to 15, or for GCC 16 (default: the GCC that built BINARY)"),
        CLI_SWITCH("all", &given->takes_all,
                   "with no BINARY: write a profile for each object, into the directory -o"),
        CLI_SWITCH("ba basic-events nl", &options->attribute.plain_samples,
                   "use plain samples even if there are branch stacks"),
        CLI_SWITCH("infer", &given->request.infers, "turn plain samples into branch counts"),
        CLI_SWITCH("allow-empty", &options->allow_empty, "accept a profile that misses the binary"),
        CLI_NUMBER("max-samples", "N", &options->perf.max_samples,
                   "use only a recording's first N samples"),
        CLI_TEXT("itrace", "OPTIONS", &options->perf.itrace,
                 "have perf decode an Intel PT or Arm ETM trace"),
        CLI_HEADING("rare flags of perf2bolt"),
        CLI_SWITCH("impute-trace-fall-through", &options->attribute.impute_fall_through,
                   "guess the fall-through after each stack's newest branch"),
        CLI_NEGATED("ignore-interrupt-lbr", &options->perf.keep_kernel_entries,
                    "keep branches to and from the kernel"),
        CLI_NEGATED("parse-mem-profile", &options->perf.skip_memory_events,
                    "leave out memory events"),
        CLI_NEGATED("filter-mem-profile", &options->attribute.keep_foreign_memory,
                    "keep memory events outside the binary"),
        CLI_TEXT("skip-funcs", "RE,...", &options->cfg.skip_funcs,
                 "follow no fall-throughs in these functions"),
        CLI_TEXT("funcs", "RE,...", &options->cfg.only_funcs, "follow fall-throughs only in these"),
        CLI_NEGATED("relocs", &options->binary.ignore_relocs, "ignore link-time relocations"),
        CLI_NEGATED("terminal-trap", &options->cfg.trap_falls_through, "let ud2 fall through"),
        CLI_NEGATED("terminal-x86-hlt", &options->cfg.halt_falls_through, "let hlt fall through"),
        CLI_NEGATED("show-density", &given->hides_density, "do not say if the profile is thin"),
        CLI_REAL("profile-density-threshold", "D", &given->least_density,
                 "judge as perf2bolt does: ask for more below this density"),
        CLI_NUMBER("profile-density-cutoff-hot", "N", &options->attribute.hot_per_million,
                   "the counts that density covers, per million (default: 990000)"),
        CLI_IGNORED("pa spe strict lite allow-stripped enable-bat aggregate-only"),
        CLI_IGNORED_VALUE("v heatmap"),
        {0},
    };
    return cli_parse(cli, flags);
}

static void judge(struct cli *cli, const struct hw_attribute_stats *stats, double least_density)
{
    if (least_density == 0)
        cli_judge_length(cli, stats->unseen);
    else if (stats->ranges && stats->density > 0 && stats->density < least_density)
        cli_say(cli, "the density of the hot functions is %.1f: record about %.1f times as much",
                stats->density, least_density / stats->density);
}

static void say_inferred(struct cli *cli, const struct hw_infer_stats *stats)
{
    if (stats->samples)
        cli_say(cli,
                "inferred counts for %" PRIu64 " blocks in %" PRIu64
                " functions, from samples in %" PRIu64 " blocks",
                stats->blocks, stats->funcs, stats->sampled_blocks);
    else
        cli_say(cli,
                "there are no plain samples to infer from; --ba takes them from any recording");
}

static hw_error *convert_all(struct cli *cli, struct hw_convert_request *request)
{
    if (!request->outputs.path && !request->outputs.yaml_path)
        return cli_fail_missing(cli, "-o DIR");
    HW_TRY(cli_take_all(cli, request->outputs.path, &request->sources));
    return hw_convert_all(request, &cli->env, cli_say_saved);
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(convert_flags_free) struct convert_flags flags = {0};
    struct hw_convert_request *request = &flags.request;
    HW_TRY(parse(cli, &flags));
    if (flags.takes_all)
        return convert_all(cli, request);
    HW_TRY(cli_take_binary(cli, "the binary", &request->sources));
    HW_TRY(cli_expect_outputs(cli, &request->outputs));
    HW_TRY(cli_expect_profiles(cli, &request->sources));

    HW_SCOPED(hw_converted_free) struct hw_converted result = {0};
    const struct hw_feedback *feedback = &result.loaded.feedback;
    HW_TRY(hw_convert(request, &cli->env, &result));
    cli_say_intake(cli, request->sources.binary, feedback->target, &feedback->intake);
    if (!flags.hides_density)
        judge(cli, &feedback->intake.attributed, flags.least_density);
    if (request->infers)
        say_inferred(cli, &result.inferred);
    cli_say_saved(cli, feedback, &request->outputs);
    return NULL;
}

const struct cli_command cli_convert = {
    .name = "convert",
    .summary = "turn recordings and traces into a profile for llvm-bolt or a compiler",
    .usage = "BINARY -p PROFILE... -o OUT [-w OUT.yaml]",
    .details =
        "Attributes perf.data or pre-aggregated traces to the functions of BINARY, or turns\n"
        "fdata into YAML and back. The profile of an optimized binary describes the binary\n"
        "that it was made from. perf2bolt's flags work, with one dash or two.\n"
        "The formats llvm, gcc and pprof are by source line, and need debug information.",
    .example = "hotweld convert ./server -p perf.data -o server.fdata -w server.yaml",
    .run = run,
};
