#include "job.h"

#include "base/output.h"
#include "report/listing.h"

static hw_error *load(struct cli *cli, const struct cli_job_flags *input, struct hw_job *job)
{
    if (input->profiles.count == 0)
        return hw_job_open(job, input->binary, &input->options, &cli->env);
    HW_TRY(cli_job_load(cli, input, job));
    return hw_job_count_as_run(job);
}

static hw_error *list(struct hw_job *job, const char *name, bool dot, struct hw_buf *text)
{
    HW_SCOPED(hw_labels_close) struct hw_labels labels = {0};
    HW_TRY(hw_labels_open(&labels, job->binary, job->options.binary.debug_file));
    uint32_t func;
    HW_TRY(hw_find_func(&labels, name, job->env, &func));

    HW_SCOPED(hw_counts_free) struct hw_counts zeros = {0};
    const struct hw_func_counts *counts = hw_counts_of(&job->counts, func);
    if (!counts) {
        HW_TRY(hw_counts_init(&zeros, &job->cfgs, &func, 1, job->env));
        counts = hw_counts_of(&zeros, func);
    }
    HW_SCOPED(hw_listing_free) struct hw_listing listing = {&labels, counts, job->counts.kind};
    HW_TRY(hw_listing_add_probes(&listing));
    return dot ? hw_listing_write_dot(&listing, text) : hw_listing_write_text(&listing, text);
}

static hw_error *run(struct cli *cli)
{
    HW_SCOPED(cli_job_flags_free) struct cli_job_flags input = {.options = hw_job_as_run};
    const char *name = NULL, *output = "-";
    bool dot = false;
    const struct cli_flag flags[] = {
        CLI_JOB_FLAGS(&input),
        CLI_TEXT("f function", "NAME", &name, "a name, mangled or not, or a 0x address"),
        CLI_SWITCH("dot", &dot, "write a graph for Graphviz instead of text"),
        CLI_TEXT("o", "FILE", &output, "write here, not to standard output"),
        CLI_SWITCH("allow-empty", &input.options.allow_empty,
                   "accept a profile with no counts in BINARY"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_job_take_binary(cli, "the binary", &input));
    if (!name)
        return cli_fail_missing(cli, "--function NAME");
    HW_TRY(cli_job_check_output(&input, output));

    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    HW_TRY(load(cli, &input, &job));
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(list(&job, name, dot, &text));
    return hw_output_save(output, &text);
}

const struct cli_command cli_cfg = {
    .name = "cfg",
    .summary = "print one function's blocks, instructions, counts and probes",
    .usage = "BINARY [-p PROFILE...] --function NAME [--dot]",
    .details = "Prints the control-flow graph of a function, with the counts of the profile on\n"
               "its blocks, edges and calls, and its pseudo probes with their inline context.",
    .example = "hotweld cfg ./server -p perf.data --function parse --dot | dot -Tsvg -o parse.svg",
    .run = run,
};
