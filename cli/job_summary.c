// What a job has read, and what became of it.
#include "job.h"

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

void cli_job_summarize(struct cli *cli, const struct hw_job *job)
{
    const struct hw_attribute_stats *stats = &job->stats;
    summarize_reading(cli, &job->traces.stats);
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

void cli_job_judge_density(struct cli *cli, const struct hw_job *job, double enough)
{
    double density = job->stats.density;
    if (job->stats.ranges && density > 0 && density < enough)
        cli_say(cli, "the density of the hot functions is %.1f: record about %.1f times as much",
                density, enough / density);
}
