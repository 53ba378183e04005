// `hotweld optimize` and `hotweld instrument` with the flags of llvm-bolt. Of its hundreds of
// options, some choose the inputs and are taken; some ask for what hotweld does anyway; and every
// other one is named in a warning.
#include "base/text.h"
#include "drop_in.h"
#include "instrument.h"
#include "sources.h"
#include "summary.h"

#include <regex.h>

// What is done whether or not it is asked for, and what changes nothing in the output.
static const char IMPLIED[] =
    "^((split-functions|split-all-cold|split-eh|enable-bat|hugify|reorder-functions-use-hot-size)"
    "(=([1-3]|true))?"
    "|reorder-blocks=(ext-tsp|cache\\+?)|reorder-functions=cdsort|split-strategy=profile2"
    "|jump-tables=(move|aggressive)|plt=(hot|all)"
    "|instrument-calls(=(1|true))?"
    "|(use-gnu-stack|lite|relocs|strict|allow-stripped|infer-stale-profile|profile-ignore-hash"
    "|dyno-stats|pa|spe|v|keep-tmp|tasks-per-thread|debug-thread-count)(=.*)?)$";
// What is switched off and is not done anyway.
static const char DECLINED[] = "=(0|false|none)$";
static const char ALWAYS_ON[] = "^(reorder-(blocks|functions)|split-(functions|all-cold|eh)"
                                "|enable-bat|hugify|jump-tables|plt|instrument-calls)=";
// Without these, the output would not be safe or of any use for what it is meant for.
static const char ESSENTIAL[] = "^(insert-retpolines|update-branch-protection)(=|$)";

static bool matches(const char *pattern, const char *flag)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return false;
    bool is_match = regexec(&compiled, flag, 0, NULL, 0) == 0;
    regfree(&compiled);
    return is_match;
}

hw_error *cli_judge_bolt_flag(struct cli *cli, const char *arg, const char *value)
{
    const char *spelled =
        HW_NEED(hw_arena_printf(&cli->words, "%s%s%s", arg, value ? "=" : "", value ?: ""));
    const char *flag = spelled + strspn(spelled, "-");
    if (matches(IMPLIED, flag) || (matches(DECLINED, flag) && !matches(ALWAYS_ON, flag)))
        return NULL;
    if (matches(ESSENTIAL, flag))
        return hw_fail(HW_ERR_USAGE, "%s is not implemented", spelled);
    hw_warn(&cli->env, "%s is not implemented, and has no effect", spelled);
    return NULL;
}

// The four ways to name functions for one purpose.
struct func_lists {
    cli_words patterns, names, pattern_files, name_files;
};

struct bolt_flags {
    struct hw_optimize_request request;
    const char *yaml, *order;
    bool has_no_threads, instruments, updates_dwarf;
    struct hw_counts_file counts_file;
    struct func_lists skipped, only;
    struct hw_buf skipped_text, only_text;
};

static void bolt_flags_free(struct bolt_flags *flags)
{
    hw_sources_free(&flags->request.sources);
    HW_EACH_OF (lists, ((struct func_lists *[]){&flags->skipped, &flags->only}), 2) {
        hw_vec_free(&(*lists)->patterns);
        hw_vec_free(&(*lists)->names);
        hw_vec_free(&(*lists)->pattern_files);
        hw_vec_free(&(*lists)->name_files);
    }
    hw_buf_free(&flags->skipped_text);
    hw_buf_free(&flags->only_text);
}

static void put_funcs(struct hw_buf *text, const char *start, const char *end, bool is_literal)
{
    if (text->size && start < end)
        hw_buf_putc(text, ',');
    for (const char *c = start; c < end; c++) {
        if (is_literal && strchr("\\^$.|?*+()[{", *c))
            hw_buf_putc(text, '\\');
        hw_buf_putc(text, *c);
    }
}

static hw_error *put_file(struct hw_buf *text, const char *path, bool is_literal)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_open(path, &input));
    for (struct hw_line line;; put_funcs(text, line.next, line.end, is_literal)) {
        HW_TRY(hw_line_read(input, &line));
        if (!line.next)
            return NULL;
    }
}

// Makes one list of regular expressions, or NULL.
static hw_error *join(const struct func_lists *lists, struct hw_buf *text, const char **joined)
{
    HW_EACH (word, &lists->patterns)
        put_funcs(text, *word, strchr(*word, '\0'), false);
    HW_EACH (word, &lists->names)
        put_funcs(text, *word, strchr(*word, '\0'), true);
    HW_EACH (path, &lists->pattern_files)
        HW_TRY(put_file(text, *path, false));
    HW_EACH (path, &lists->name_files)
        HW_TRY(put_file(text, *path, true));
    *joined = text->size ? hw_buf_text(text) : NULL;
    return hw_buf_check(text);
}

static hw_error *parse(struct cli *cli, struct bolt_flags *given)
{
    struct hw_sources *sources = &given->request.sources;
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_TEXT("o", "FILE", &given->request.output, "the optimized binary"),
        CLI_LIST("data b", "PROFILE", &sources->profiles, "a profile of any kind"),
        CLI_SOURCE_FLAGS(sources),
        CLI_SWITCH("ba basic-events nl", &sources->options.attribute.plain_samples, "use plain samples even if there are branch stacks"),
        CLI_TEXT("itrace", "OPTIONS", &sources->options.perf.itrace, "have perf decode an Intel PT or Arm ETM trace"),
        CLI_TEXT("w", "FILE", &given->yaml, "also write the profile as YAML"),
        CLI_TEXT("generate-function-order", "FILE", &given->order, "only write the order of the hot functions"),
        CLI_LIST("skip-funcs", "RE,...", &given->skipped.patterns, "leave these functions alone"),
        CLI_LIST("skip-funcs-file", "FILE", &given->skipped.pattern_files, "the same, one on each line"),
        CLI_LIST("funcs", "RE,...", &given->only.patterns, "optimize only these functions"),
        CLI_LIST("funcs-file", "FILE", &given->only.pattern_files, "the same, one on each line"),
        CLI_LIST("funcs-no-regex", "NAME,...", &given->only.names, NULL),
        CLI_LIST("funcs-file-no-regex", "FILE", &given->only.name_files, NULL),
        CLI_SWITCH("instrument", &given->instruments, "instead, make the binary count its own branches"),
        CLI_TEXT("instrumentation-file", "FILE", &given->counts_file.path, "where it adds its counts (default: " HW_DEFAULT_COUNTS_FILE ")"),
        CLI_SWITCH("instrumentation-file-append-pid", &given->counts_file.appends_pid, "each process writes to FILE.PID.fdata instead"),
        CLI_NUMBER("instrumentation-sleep-time", "SECONDS", &given->counts_file.interval, "also write this often"),
        CLI_NEGATED("instrumentation-no-counters-clear", &given->counts_file.keeps_last_interval, "keep the counts of the earlier intervals"),
        CLI_IGNORED("instrumentation-wait-forks conservative-instrumentation"), // both always hold
        CLI_IGNORED_VALUE("instrumentation-binpath instrumentation-max-size runtime-instrumentation-lib"),
        CLI_SWITCH("update-debug-sections", &given->updates_dwarf, NULL),
        CLI_SWITCH("no-threads", &given->has_no_threads, NULL),
        CLI_IGNORED("aggregate-only"), // with a value of 0
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    if (given->has_no_threads)
        cli->env.threads = 1;
    HW_TRY(join(&given->skipped, &given->skipped_text, &sources->options.cfg.skip_funcs));
    HW_TRY(join(&given->only, &given->only_text, &sources->options.cfg.only_funcs));
    HW_TRY(cli_take_binary(cli, "the binary", sources));
    return given->request.output ? NULL : cli_fail_missing(cli, "-o OUT");
}

static hw_error *save_yaml(struct cli *cli, const struct bolt_flags *flags)
{
    const struct hw_convert_request request = {flags->request.sources, {.yaml_path = flags->yaml}};
    HW_SCOPED(hw_converted_free) struct hw_converted result = {0};
    HW_TRY(cli_expect_profiles(cli, &request.sources));
    HW_TRY(hw_convert(&request, &cli->env, &result));
    cli_say_saved(cli, &result.loaded.feedback, &request.outputs);
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(bolt_flags_free)
    struct bolt_flags flags = {
        .counts_file = {HW_DEFAULT_COUNTS_FILE, .keeps_last_interval = true}};
    struct hw_optimize_request *request = &flags.request;
    HW_TRY(parse(cli, &flags));
    if (flags.instruments && flags.updates_dwarf)
        hw_warn(&cli->env, "-update-debug-sections is not implemented with -instrument: code that "
                           "counts has symbols and unwind tables, but no lines");
    if (flags.instruments)
        return cli_instrument_binary(
            cli,
            &(struct hw_instrument_request){request->sources, request->output, flags.counts_file});
    if (flags.yaml)
        HW_TRY(save_yaml(cli, &flags));
    if (flags.yaml && strcmp(request->output, "/dev/null") == 0)
        return NULL;
    if (request->sources.profiles.count == 0 && !flags.order) {
        hw_warn(&cli->env, "there is no profile, so %s is a plain copy", request->output);
        return hw_copy_binary(request->sources.binary, request->output, &cli->env);
    }
    HW_TRY(cli_expect_profiles(cli, &request->sources));
    request->sources.options.shares_profiles = true;
    request->output = flags.order ?: request->output;
    request->writes_order = flags.order;
    return cli_optimize_binary(cli, request);
}

const struct cli_command cli_llvm_bolt = {
    .name = "llvm-bolt",
    .usage = "BINARY -data PROFILE -o OUT",
    .details =
        "This is hotweld, standing in for llvm-bolt. It runs `hotweld optimize`, or with\n"
        "--aggregate-only, `hotweld convert`, or with -instrument, `hotweld instrument`. Of its\n"
        "other options, each that would change the result and is not implemented gets a warning.",
    .example = "llvm-bolt ./server -data server.fdata -o server.fast -reorder-blocks=ext-tsp",
    .run = run,
};
