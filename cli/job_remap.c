// Giving a job the profile of another build, and saying how well that went.
#include "job.h"

#include "remap/remap.h"
#include "report/readable.h"

static void say_shares(struct cli *cli, const char *what, const struct hw_remap_share *shares,
                       const char *const *names, size_t count)
{
    cli_say(cli, "%-26s %9s %7s", what, "count", "weight");
    for (size_t i = 0; i < count; i++)
        if (shares[i].count)
            cli_say(cli, "  %-24s %9" PRIu64 " %6.1f%%", names[i], shares[i].count,
                    100 * shares[i].weight);
}

static void say_losses(struct cli *cli, const struct hw_remap_loss *losses)
{
    if (losses[0].weight)
        cli_say(cli, "heaviest losses");
    for (size_t i = 0; i < HW_REMAP_LOSSES && losses[i].weight; i++) {
        HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
        hw_put_readable_name(&name, losses[i].name, HW_DEMANGLE_NAME);
        cli_say(cli, "  %6.2f%%  %-6s  %s", 100 * losses[i].weight,
                losses[i].is_whole ? "all of" : "in", hw_buf_text(&name));
    }
}

static void summarize(struct cli *cli, const struct hw_remap_stats *stats)
{
    static const char *const func_matches[] = {HW_FUNC_MATCHES(HW_TEXT_OF)};
    static const char *const block_matches[] = {HW_BLOCK_MATCHES(HW_TEXT_OF)};
    say_shares(cli, "functions, matched by", stats->funcs, func_matches, HW_FUNC_MATCH_COUNT);
    say_shares(cli, "blocks, matched by", stats->blocks, block_matches, HW_BLOCK_MATCH_COUNT);
    if (stats->new_callees)
        cli_say(cli, "%" PRIu64 " new functions got counts from their callers", stats->new_callees);
    say_losses(cli, stats->losses);
}

// Of the options, only those about the profile hold for the old binary too.
static hw_error *load_old(struct cli *cli, const struct cli_job_flags *flags, struct hw_job *old)
{
    struct cli_job_flags own = *flags;
    own.binary = flags->old_binary;
    own.options = (struct hw_job_options){
        .binary.debug_file = flags->old_debug_file,
        .perf = flags->options.perf,
        .attribute = flags->options.attribute,
        .allow_empty = flags->options.allow_empty,
    };
    HW_TRY(cli_job_load(cli, &own, old));
    cli_job_summarize(cli, old);
    return NULL;
}

hw_error *cli_job_remap(struct cli *cli, const struct cli_job_flags *flags, struct hw_job *job)
{
    HW_SCOPED(hw_job_close) struct hw_job old = {0};
    if (flags->old_binary)
        HW_TRY(load_old(cli, flags, &old));
    struct hw_remap_stats stats;
    HW_TRY(hw_remap(job, flags->old_binary ? &old : NULL, &stats));
    summarize(cli, &stats);
    if (stats.lacked_hashes)
        hw_warn(&cli->env, "fdata has no hashes, so functions count as unchanged if their records "
                           "fit, and the others are matched only by their calls and sizes; "
                           "--old-binary or a YAML profile gives a better result");
    return NULL;
}
