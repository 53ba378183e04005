#include "job.h"

#include "base/output.h"
#include "bolt/local_names.h"
#include "report/diff.h"

struct request {
    const char *binary;
    double threshold;
    uint64_t top;
    bool as_json;
};

// One of the two profiles, and the layer of it that is compared.
struct side {
    const char *path;
    enum hw_format format;
    struct hw_profile profile;
};

static void side_free(struct side *side)
{
    hw_profile_free(&side->profile);
}

static hw_error *read_alone(struct cli *cli, struct side *side)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_open(side->path, &input));
    HW_TRY(hw_format_detect(input, &side->format));
    if (hw_format_has_addresses(side->format))
        return hw_fail(HW_ERR_USAGE, "%s is %s, which names no functions; give its --binary",
                       input->name, hw_format_name(side->format));
    HW_TRY((side->format == HW_FORMAT_YAML ? hw_yaml_read : hw_fdata_read)(input, &side->profile));
    if (side->profile.warning)
        hw_warn(&cli->env, "%s", side->profile.warning);
    return NULL;
}

static hw_error *load(struct cli *cli, const char *binary, const char *path, struct hw_job *job)
{
    return cli_job_load(cli, &(struct cli_job_flags){binary, .profiles = {&path, 1}}, job);
}

static hw_error *take_records(struct cli *cli, struct hw_job *job, bool through_cfgs,
                              struct side *side)
{
    side->format = HW_FORMAT_FDATA;
    if (!through_cfgs) {
        side->profile = job->profile;
        job->profile = (struct hw_profile){0};
        return NULL;
    }
    HW_TRY(hw_job_count(job));
    struct hw_staleness staleness = hw_counts_staleness(&job->counts);
    if (staleness.stale && job->format != HW_FORMAT_PERF)
        hw_warn(&cli->env, "%.2f%% of the counts in %s do not fit %s, and are left out",
                hw_percent(staleness.stale, staleness.total), side->path, job->binary->path);
    return hw_counts_to_records(&job->counts, &side->profile);
}

static hw_error *read_with_binary(struct cli *cli, const char *binary, struct side *before,
                                  struct side *after)
{
    HW_SCOPED(hw_job_close) struct hw_job first = {0};
    HW_SCOPED(hw_job_close) struct hw_job second = {0};
    HW_TRY(load(cli, binary, before->path, &first));
    HW_TRY(load(cli, binary, after->path, &second));
    // YAML holds only what lies on a CFG, and what came through BAT has other names and offsets for
    // the same edges. Beside either, the counts on the CFGs are the common ground.
    bool through_cfgs = first.format == HW_FORMAT_YAML || second.format == HW_FORMAT_YAML ||
                        first.profile.is_translated != second.profile.is_translated;
    HW_TRY(take_records(cli, &first, through_cfgs, before));
    return take_records(cli, &second, through_cfgs, after);
}

static hw_error *check_has_counts(const struct side *side)
{
    if (hw_profile_total(&side->profile, side->format) > 0)
        return NULL;
    return hw_fail(HW_ERR_MISMATCH, "%s has no counts to compare", side->path);
}

static hw_error *check_comparable(const struct side *a, const struct side *b)
{
    const struct hw_profile *x = &a->profile, *y = &b->profile;
    HW_TRY(check_has_counts(a));
    HW_TRY(check_has_counts(b));
    if (a->format != b->format)
        return hw_fail(HW_ERR_USAGE, "%s is %s and %s is %s; give their --binary", a->path,
                       hw_format_name(a->format), b->path, hw_format_name(b->format));
    if (x->kind != y->kind && x->kind != HW_PROFILE_EMPTY && y->kind != HW_PROFILE_EMPTY)
        return hw_fail(HW_ERR_MISMATCH,
                       "%s has plain samples and %s has branches; `hotweld convert --infer` turns "
                       "samples into branches",
                       (x->kind == HW_PROFILE_SAMPLES ? a : b)->path,
                       (x->kind == HW_PROFILE_SAMPLES ? b : a)->path);
    if (x->dfs_order != y->dfs_order || x->has_std_hashes != y->has_std_hashes)
        return hw_fail(HW_ERR_USAGE,
                       "%s and %s number or hash their blocks differently; give their --binary",
                       a->path, b->path);
    return NULL;
}

// Without the binary, only what is written alike is seen to be the same.
static hw_error *check_written_alike(struct cli *cli, const struct side *a, const struct side *b)
{
    if (a->format == HW_FORMAT_FDATA && a->profile.is_translated != b->profile.is_translated)
        return hw_fail(HW_ERR_USAGE,
                       "%s was taken from an optimized binary and %s was not, so they place the "
                       "same branches differently; give the original as --binary",
                       (a->profile.is_translated ? a : b)->path,
                       (a->profile.is_translated ? b : a)->path);
    const char *name;
    HW_TRY(hw_find_local_named_twice(&a->profile, &b->profile, &name));
    if (name)
        hw_warn(&cli->env,
                "local functions such as %s are named with their file in only one profile, and "
                "count as different functions; give the original as --binary",
                name);
    return NULL;
}

static hw_error *compare(struct cli *cli, const struct request *request)
{
    HW_SCOPED(side_free) struct side before = {.path = cli->operands.at[0]};
    HW_SCOPED(side_free) struct side after = {.path = cli->operands.at[1]};
    HW_TRY(request->binary ? read_with_binary(cli, request->binary, &before, &after)
                           : read_alone(cli, &before) ?: read_alone(cli, &after));
    HW_TRY(check_comparable(&before, &after));
    if (!request->binary)
        HW_TRY(check_written_alike(cli, &before, &after));
    HW_SCOPED(hw_overlap_free) struct hw_overlap overlap = {0};
    HW_TRY(hw_overlap_measure(&before.profile, &after.profile, before.format, &overlap));

    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(request->as_json ? hw_overlap_write_json(&overlap, request->top, &text)
                            : hw_overlap_write_text(&overlap, request->top, &text));
    HW_TRY(hw_output_save("-", &text));
    if (overlap.overlap < request->threshold) {
        cli_say(cli, "the overlap %.9g is below the threshold %g", overlap.overlap,
                request->threshold);
        cli->status = CLI_THRESHOLD;
    }
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    struct request request = {.top = 10};
    // clang-format off
    const struct cli_flag flags[] = {
        CLI_TEXT("binary", "FILE", &request.binary, "the binary of both, which lets them be of any kind"),
        CLI_REAL("threshold", "OVERLAP", &request.threshold, "exit with status 4 if the overlap, from 0 to 1, is lower"),
        CLI_NUMBER("top", "N", &request.top, "how many functions to list each way (default: 10)"),
        CLI_SWITCH("json", &request.as_json, "print JSON"),
        {0},
    };
    // clang-format on
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 2, 2, "a profile"));
    if (request.threshold < 0 || request.threshold > 1)
        return hw_fail(HW_ERR_USAGE, "--threshold is an overlap from 0 to 1, such as 0.9");
    return compare(cli, &request);
}

const struct cli_command cli_diff = {
    .name = "diff",
    .summary = "tell how alike two profiles are, and what changed",
    .usage = "BEFORE AFTER [--binary FILE] [--threshold OVERLAP] [--json]",
    .details =
        "Gives the overlap of two profiles, from 0 to 1 whatever their lengths, and the\n"
        "functions whose share rose and fell most. Two fdata or two YAML files need no binary.",
    .example = "hotweld diff last-week.fdata today.fdata --threshold 0.9",
    .run = run,
};
