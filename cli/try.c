#include "pipeline/try.h"
#include "compare.h"
#include "pipeline/page.h"
#include "summary.h"

#include <math.h>

enum { TIMED_RUNS = 6 * HW_LEAST_BATCHES }; // at least, with their warm-ups

static void announce(void *user, enum hw_try_step step, const struct hw_tried *tried)
{
    struct cli *cli = user;
    switch (step) {
    case HW_TRY_REHEARSE:
        cli_say(cli, "This runs the command many times, 27 or more, with its output hidden. "
                     "Ctrl-C stops it.\n\n[1/4] checking that the command repeats itself");
        break;
    case HW_TRY_RECORD:
        cli_say(cli, "[2/4] recording %u run%s of %.3g s; the rest takes %.0f s or more",
                tried->recordings, tried->recordings == 1 ? "" : "s", tried->seconds,
                ceil((tried->recordings + TIMED_RUNS) * tried->seconds));
        break;
    case HW_TRY_OPTIMIZE:
        cli_say(cli, "[3/4] optimizing the files that ran");
        break;
    case HW_TRY_COMPARE:
        cli_say_optimized_all(cli, &tried->optimized, NULL);
        cli_say(cli, "[4/4] checking and timing them against the installed ones\n");
        break;
    }
}

// So that it can be pasted into a shell.
static void put_word(struct hw_buf *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "%+,-./:=@_";
    bool is_plain = *word && !word[strspn(word, plain)];
    hw_buf_puts(text, is_plain ? " " : " '");
    for (; *word; word++)
        hw_buf_printf(text, *word == '\'' ? "'\\''" : "%c", *word);
    hw_buf_puts(text, is_plain ? "" : "'");
}

// The flags that `compare` needs to time the command in the same way.
static const char *same_flags(const struct hw_race_options *options, struct hw_buf *text)
{
    static const char *const metrics[] = {"", " --cpu-time", " --throughput", " --latency"};
    hw_buf_puts(text, metrics[options->metric]);
    if (options->pattern)
        put_word(text, options->pattern);
    if (options->prepare) {
        hw_buf_puts(text, " --prepare");
        put_word(text, options->prepare);
    }
    hw_buf_printf(text, "%s%s%s", options->ignores_output ? " --ignore-output" : "",
                  options->ignores_failure ? " --ignore-failure" : "",
                  options->allows_short ? " --allow-short" : "");
    return hw_buf_text(text);
}

static void say_next(struct cli *cli, const struct hw_compare_request *request,
                     const struct hw_race_result *result)
{
    HW_SCOPED(hw_buf_free) struct hw_buf dir_text = {0}, command_text = {0}, flags = {0};
    put_word(&dir_text, request->dir);
    for (const char *const *word = request->command; *word; word++)
        put_word(&command_text, *word);
    const char *dir = hw_buf_text(&dir_text), *command = hw_buf_text(&command_text);
    cli_say(cli, "\nThe optimized files are in%s. Nothing that is installed has changed.", dir);
    cli_say(cli, "What was moved, and where the time goes:%s" HW_OVERLAY_PAGE, dir);
    if (hw_finding_of(result) == HW_FASTER)
        cli_say(cli,
                "Next:\n"
                "  use them:                  hotweld run%s --%s\n"
                "  time other work with them: hotweld compare%s -- COMMAND...\n"
                "  deploy them:               see service.md and release.md in the manual",
                dir, command, dir);
    else if (hw_finding_of(result) == HW_NO_DIFFERENCE && !result->speedup.is_clear)
        cli_say(cli, "Next, time them for longer: hotweld compare%s --max-time 600%s --%s", dir,
                same_flags(&request->race, &flags), command);
    else
        cli_say(cli, "They are not worth deploying for this work. Layout pays where the hot code "
                     "does not fit the\nCPU's caches, so next, try work that runs more of the "
                     "program.");
}

static hw_error *run(struct cli *cli)
{
    struct cli_race_flags race = {0};
    struct hw_try_request request = {.announce = announce};
    const struct cli_flag flags[] = {
        CLI_TEXT("o", "DIR", &request.compare.dir, "the directory for the optimized files"),
        CLI_RACE_FLAGS(&race),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_take_race_flags(&race));
    if (!request.compare.dir)
        return cli_fail_missing(cli, "-o DIR");
    HW_TRY(cli_expect_operands(cli, 1, SIZE_MAX, "the command"));
    request.compare.command = cli->operands.at;
    request.compare.race = race.options;

    HW_SCOPED(hw_tried_free) struct hw_tried tried = {0};
    HW_SCOPED(hw_interrupts_release) struct hw_interrupts interrupts = {0};
    HW_TRY(hw_interrupts_hold(&interrupts));
    hw_error *error = hw_try(&request, &interrupts, &cli->env, &tried);
    if (error && !tried.optimized.written)
        cli_say_optimized_all(cli, &tried.optimized, NULL);
    HW_TRY(error);
    HW_TRY(cli_show_comparison(cli, &request.compare, &tried.race, race.as_json));
    say_next(cli, &request.compare, &tried.race);
    return NULL;
}

const struct cli_command cli_try = {
    .name = "try",
    .summary = "make a whole application faster, and measure by how much",
    .usage = "-o DIR -- COMMAND...",
    .details =
        "Records COMMAND, optimizes every program and library that it spends time in, checks that\n"
        "it still prints the same, and times it against the installed files. COMMAND runs many\n"
        "times, so it must be safe to repeat. Nothing that is installed changes: the new files go\n"
        "to DIR, and `hotweld run DIR -- COMMAND` uses them.",
    .example = "hotweld try -o fast -- clang++ -O2 -S -o - big.cpp",
    .runs_program = 1,
    .run = run,
};
