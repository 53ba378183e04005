#include "summary.h"

#include "base/remedy.h"
#include "counts/enough.h"
#include "report/figures.h"
#include "report/names/labels.h"
#include "report/names/readable.h"

static void summarize_reading(struct cli *cli, const struct hw_read_stats *read)
{
    static const char *const reasons[] = {HW_DROPS(HW_TEXT_OF)};
    if (read->records)
        cli_say(cli, "read %" PRIu64 " pre-aggregated records", read->records);
    if (read->samples == 0)
        return;
    uint64_t used = read->samples;
    for (size_t i = 0; i < HW_DROP_COUNT; i++)
        used -= read->dropped[i];
    cli_say(cli, "read %" PRIu64 " samples, and used %" PRIu64 " with %" PRIu64 " branch entries",
            read->samples, used, read->branch_entries);
    for (size_t i = 0; i < HW_DROP_COUNT; i++)
        if (read->dropped[i])
            cli_say(cli, "  dropped %" PRIu64 " (%.1f%%) %s", read->dropped[i],
                    hw_percent(read->dropped[i], read->samples), reasons[i]);
}

static void say_share(struct cli *cli, uint64_t part, uint64_t whole, const char *what)
{
    if (part)
        cli_say(cli, "  %" PRIu64 " (%.1f%%) %s", part, hw_percent(part, whole), what);
}

static void say_outside(struct cli *cli, uint64_t part, uint64_t whole)
{
    say_share(cli, part, whole,
              part > whole / 2
                  ? "lie outside the binary's functions; `hotweld inspect` lists the libraries"
                  : "lie outside the binary's functions");
}

void cli_say_intake(struct cli *cli, const char *binary, const struct hw_target *target,
                    const struct hw_intake *intake)
{
    const struct hw_attribute_stats *stats = &intake->attributed;
    if (target->options.given_output)
        cli_say(cli, "counting for %s, which %s was made from", target->binary->path, binary);
    else if (strcmp(binary, target->binary->path) != 0)
        cli_say(cli, "taking the code of %s from %s", binary, target->binary->path);
    summarize_reading(cli, &intake->read);
    if (stats->ranges) {
        cli_say(cli, "followed %" PRIu64 " of %" PRIu64 " fall-throughs",
                stats->ranges - HW_MIN(stats->ranges, stats->mismatching + stats->out_of_range),
                stats->ranges);
        say_outside(cli, stats->out_of_range, stats->ranges);
        say_share(cli, stats->mismatching, stats->ranges,
                  "are not a path through a function's CFG");
    }
    if (stats->samples) {
        cli_say(cli, "placed %" PRIu64 " of %" PRIu64 " plain samples",
                stats->samples - stats->samples_out_of_range, stats->samples);
        say_outside(cli, stats->samples_out_of_range, stats->samples);
    }
}

void cli_judge_length(struct cli *cli, double unseen)
{
    if (hw_expected_gain(unseen) < HW_ENOUGH_GAIN)
        cli_say(cli, "the recording is thin: it %s", hw_advise_on_length(unseen).text);
}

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

void cli_say_func_group(struct cli *cli, const struct hw_binary *binary,
                        const struct hw_func_group *group, uint64_t weight, const char *reason)
{
    enum { MAX_SHOWN_NAME = 80 };
    if (group->func_count == 0)
        return;
    HW_SCOPED(hw_labels_close) struct hw_labels labels = {0};
    hw_error_free(hw_labels_open_names(&labels, binary)); // at worst, it goes by its address
    cli_say(cli, "  %5.1f%%  %" PRIu32 " that %s, such as %s", hw_percent(group->weight, weight),
            group->func_count, reason, hw_short_label(&labels, group->heaviest, MAX_SHOWN_NAME));
}

void cli_say_remapped(struct cli *cli, const struct hw_remap_stats *stats)
{
    static const char *const func_matches[] = {HW_FUNC_MATCHES(HW_TEXT_OF)};
    static const char *const block_matches[] = {HW_BLOCK_MATCHES(HW_TEXT_OF)};
    say_shares(cli, "functions, matched by", stats->funcs, func_matches, HW_FUNC_MATCH_COUNT);
    say_shares(cli, "blocks, matched by", stats->blocks, block_matches, HW_BLOCK_MATCH_COUNT);
    if (stats->new_callees)
        cli_say(cli, "%" PRIu64 " new functions got counts from their callers", stats->new_callees);
    say_losses(cli, stats->losses);
    if (stats->lacked_hashes)
        hw_warn(&cli->env, "fdata has no hashes, so functions count as unchanged if their records "
                           "fit, and the others are matched only by their calls and sizes; "
                           "--old-binary or a YAML profile gives a better result");
}

static void say_written(struct cli *cli, const struct hw_feedback *feedback, const char *path,
                        enum hw_format format)
{
    const char *name = strcmp(path, "-") == 0 ? "standard output" : path;
    const struct hw_export_stats *exported = &feedback->exported;
    if (hw_format_is_by_source(format))
        cli_say(cli, "wrote %" PRIu64 " functions to %s; %.1f%% of the profile has no %s",
                exported->funcs, name, exported->unknown_percent,
                exported->used_probes ? "pseudo probes" : "line");
    else if (format == HW_FORMAT_YAML)
        cli_say(cli, "wrote %zu functions to %s", feedback->saved_funcs, name);
    else if (format == HW_FORMAT_FDATA)
        cli_say(cli, "wrote %zu records to %s", feedback->saved_records, name);
    else
        cli_say(cli, "wrote %zu distinct traces to %s",
                feedback->traces.traces.count + feedback->traces.samples.count, name);
}

void cli_say_saved(void *cli, const struct hw_feedback *feedback,
                   const struct hw_profile_outputs *outputs)
{
    if (outputs->path)
        say_written(cli, feedback, outputs->path, outputs->options.format);
    if (outputs->yaml_path)
        say_written(cli, feedback, outputs->yaml_path, HW_FORMAT_YAML);
}

static void say_much_left(struct cli *cli, const struct hw_rewrite_summary *summary)
{
    enum { LEAST_PERCENT = 10 };
    for (enum hw_skip skip = HW_SKIP_NONE + 1; skip < HW_SKIP_COUNT; skip++) {
        double percent = hw_percent(summary->by_skip[skip].weight, summary->weight);
        if (percent >= LEAST_PERCENT)
            cli_say(cli, "%38s%.0f%% of it stays, in functions that %s", "", percent,
                    hw_skip_reason(skip));
    }
}

static void say_outcome(struct cli *cli, const struct hw_file_outcome *file)
{
    if (file->refusal) {
        const char *why = file->refusal->message;
        bool names_it = hw_starts_with(why, file->path);
        cli_say(cli, "%5.1f%%  %-26s  %s%s%s", file->percent, "left as it is",
                names_it ? "" : file->path, names_it ? "" : ": ", why);
        return;
    }
    uint64_t before = file->summary.before.of[HW_DYNO_TAKEN];
    cli_say(cli, "%5.1f%%  %10s  %+13.0f%%  %s%s", file->percent, hw_byte_size(file->hot_size).text,
            before ? hw_percent(file->summary.after.of[HW_DYNO_TAKEN], before) - 100 : 0,
            file->path, file->was_optimized ? " (again, from its original)" : "");
    say_much_left(cli, &file->summary);
}

void cli_say_optimized_all(struct cli *cli, const struct hw_optimized_all *result, const char *dir)
{
    if (result->files.count == 0)
        return;
    cli_say(cli, "read %" PRIu64 " samples", result->samples);
    cli_say(cli, "%6s  %10s  %14s  %s", "share", "hot code", "taken branches", "file");
    unsigned remedies = 0;
    double unseen = 0, percent = 0;
    HW_EACH (file, &result->files) {
        say_outcome(cli, file);
        unseen += file->refusal ? 0 : file->percent * file->mixing.unseen;
        percent += file->refusal ? 0 : file->percent;
        remedies |= file->refusal ? file->refusal->remedies & HW_REMEDY_SYMFS : 0;
    }
    if (result->minor_count)
        cli_say(cli, "%5.1f%%  %-26s  %zu more, which ran too little", result->minor_percent,
                "left as they are", result->minor_count);
    if (result->written)
        cli_judge_length(cli, unseen / percent);
    if (!cli->quiet)
        cli_say_hints(cli, remedies);
    if (dir)
        cli_say(cli, "wrote %zu file%s to %s", result->written, result->written == 1 ? "" : "s",
                dir);
}
