#include "pipeline/merge.h"
#include "base/output.h"
#include "base/sort.h"
#include "bolt/overlap.h"
#include "cli.h"
#include "merge_inputs.h"
#include "trace/preagg.h"

enum listing { LIST_NONE, LIST_BY_ENTRIES, LIST_BY_BRANCHES };

struct request {
    const char *output, *build_id;
    cli_words weighted, lists;
    enum listing listing;
    unsigned probe_encoding;
};

static void request_free(struct request *request)
{
    hw_vec_free(&request->weighted);
    hw_vec_free(&request->lists);
}

static hw_error *find_inputs(const struct cli *cli, const struct request *request,
                             struct cli_inputs *inputs)
{
    if (request->weighted.count + request->lists.count == 0)
        HW_TRY(cli_expect_operands(cli, 1, SIZE_MAX, "a profile"));
    HW_EACH (operand, &cli->operands)
        HW_TRY(cli_inputs_add(inputs, *operand));
    HW_EACH (argument, &request->weighted)
        HW_TRY(cli_inputs_add_weighted(inputs, *argument));
    HW_EACH (list, &request->lists) {
        HW_TRY(hw_output_check_distinct(request->output, *list));
        HW_TRY(cli_inputs_add_list(inputs, *list));
    }
    return NULL;
}

struct listed {
    const char *name;
    uint64_t count;
};

static int by_falling_count(const void *a, const void *b)
{
    const struct listed *x = a, *y = b;
    return HW_COMPARE(y->count, x->count) ?: strcmp(x->name, y->name);
}

// merge-fdata's --print, which its users combine with -q.
static hw_error *list_functions(struct cli *cli, enum listing listing, const struct hw_merge *merge)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec counts = {0};
    HW_TRY(listing == LIST_BY_ENTRIES
               ? hw_profile_entries(&merge->profile, &counts)
               : hw_profile_weights(&merge->profile, merge->format, &counts));
    HW_SCOPED(hw_vec_free) HW_VEC(struct listed) rows = {0};
    for (uint32_t func = 0; func < counts.count; func++)
        if (counts.at[func])
            HW_TRY(hw_vec_push(&rows, {hw_profile_name(&merge->profile, func), counts.at[func]}));
    hw_sort_with(&rows, by_falling_count);
    cli->quiet = false;
    cli_say(cli, "Functions sorted by %s count:",
            listing == LIST_BY_ENTRIES ? "execution" : "total branch");
    HW_EACH (row, &rows)
        cli_say(cli, "%s : %" PRIu64, row->name, row->count);
    return NULL;
}

static void summarize(struct cli *cli, const struct hw_merge *merge)
{
    const struct hw_profile *profile = &merge->profile;
    size_t size = profile->yaml_funcs.count + hw_profile_record_count(profile) +
                  merge->traces.traces.count + merge->traces.samples.count;
    if (size == 0)
        hw_warn(&cli->env, "no input has any counts, so the result is empty");
    cli_say(cli, "merged %zu of %zu files into %zu %s", merge->input_count,
            merge->input_count + merge->skipped_count, size,
            merge->format == HW_FORMAT_YAML ? "functions" : "records");
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(request_free)
    struct request request = {.output = "-", .probe_encoding = HW_PROBES_AS_READ};
    HW_SCOPED(hw_merge_free) struct hw_merge merge = {0};
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_TEXT("o", "FILE", &request.output, "the output (default: standard output); a .zst name compresses it"),
        CLI_LIST("weighted-input", "WEIGHT,PATH", &request.weighted, "an input whose counts are multiplied by WEIGHT"),
        CLI_LIST("f input-files", "LIST", &request.lists, "a file with a PATH or WEIGHT,PATH on each line; also @LIST"),
        CLI_SWITCH("normalize", &merge.options.normalize, "scale each file to the same total first"),
        CLI_SWITCH("skip-bad", &merge.options.skip_bad, "warn of a damaged or unreadable file, and go on without it"),
        CLI_SWITCH("ignore-build-id", &merge.options.ignore_build_id, "tell builds apart by YAML's hashes alone"),
        CLI_TEXT("build-id", "HEX", &request.build_id, "pre-aggregated text: the object to keep, if a file has several"),
        CLI_CHOICE("probe-encoding", "llvm22|bitmask", &request.probe_encoding, "YAML: how to write probes (default: as they were read)"),
        CLI_CHOICE("print", "none|exec|branches", &request.listing, "list the functions by entries or branches, on standard error"),
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    if (request.build_id &&
        !hw_build_id_parse((struct hw_string){request.build_id, strlen(request.build_id)},
                           &merge.options.build_id))
        return hw_fail(HW_ERR_USAGE, "--build-id: '%s' is not a build-id", request.build_id);

    HW_SCOPED(cli_inputs_free) struct cli_inputs inputs = {0};
    HW_TRY(find_inputs(cli, &request, &inputs));
    // merge-fdata's -q keeps YAML, though not fdata, off standard output.
    bool writes_no_yaml = cli->is_drop_in && cli->quiet && strcmp(request.output, "-") == 0;
    const struct hw_merge_request job = {inputs.files.at, inputs.files.count, request.output,
                                         request.probe_encoding, writes_no_yaml};
    HW_TRY(hw_merge_and_save(&job, &cli->env, &merge));
    summarize(cli, &merge);
    return request.listing == LIST_NONE ? NULL : list_functions(cli, request.listing, &merge);
}

const struct cli_command cli_merge = {
    .name = "merge",
    .summary = "add up the profiles of one build",
    .usage = "PROFILE... [-o OUT]",
    .details = "Adds up fdata, YAML or pre-aggregated files, in any order or grouping to the same\n"
               "bytes. A PROFILE is a file, a directory, a list of these with commas, or @LIST.",
    .example = "hotweld merge profiles/ --weighted-input 3,canary.fdata -o fleet.fdata",
    .run = run,
};
