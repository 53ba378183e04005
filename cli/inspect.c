// `hotweld inspect`: what a recording holds, or what kind of profile a file is.
#include "base/json.h"
#include "base/output.h"
#include "base/sort.h"
#include "base/text.h"
#include "cli.h"
#include "profile/formats.h"
#include "trace/perf/recording.h"

enum { MAX_PROCESS_ROWS = 20, MAX_ANCESTORS = 100 };

static const struct {
    const char *name, *description;
} kinds[] = {
    [HW_FORMAT_FDATA] = {"fdata", "a profile in BOLT's fdata format"},
    [HW_FORMAT_YAML] = {"yaml", "a profile in BOLT's YAML format"},
    [HW_FORMAT_PREAGG] = {"preagg", "pre-aggregated traces"},
    [HW_FORMAT_PERF] = {"perf", "a perf recording"},
    [HW_FORMAT_EMPTY] = {"empty", "empty"},
};

// One line of a table. Fields that a table lacks are NULL or HW_NONE.
struct row {
    const char *name;
    uint64_t samples;
    uint32_t pid;
    const struct hw_build_id *build_id;
    size_t position;
};
typedef HW_VEC(struct row) row_vec;

struct summary {
    const struct hw_recording *recording;
    row_vec events, processes, objects;
};

static void summary_free(struct summary *summary)
{
    hw_vec_free(&summary->events);
    hw_vec_free(&summary->processes);
    hw_vec_free(&summary->objects);
}

static hw_error *add_row(row_vec *rows, const char *name, uint64_t samples, uint32_t pid,
                         const struct hw_build_id *build_id)
{
    return hw_vec_push(rows, {name, samples, pid, build_id, rows->count});
}

static int by_falling_samples(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->samples != b->samples ? HW_COMPARE(b->samples, a->samples)
                                    : HW_COMPARE(a->position, b->position);
}

static hw_error *list_objects(const struct hw_recording *recording, row_vec *rows)
{
    static const struct hw_build_id none;
    const struct hw_object *objects = recording->objects.all.at;
    for (size_t i = 0; i < recording->objects.all.count; i++)
        HW_TRY(add_row(rows, objects[i].path, 0, HW_NONE, &objects[i].build_id));

    HW_SCOPED(hw_vec_free) hw_share_vec shares = {0};
    HW_TRY(hw_recording_shares(recording, &shares));
    uint64_t kernel = recording->totals.kernel_samples, rest = recording->totals.samples - kernel;
    HW_EACH (share, &shares) {
        rows->at[share->object - objects].samples = share->hits;
        rest -= share->hits;
    }
    if (kernel)
        HW_TRY(add_row(rows, "[kernel]", kernel, HW_NONE, &none));
    return rest ? add_row(rows, "[no file]", rest, HW_NONE, &none) : NULL;
}

// A process that has not named itself has the name of the one that it was forked from.
static const char *name_of(const struct hw_spaces *spaces, const struct hw_process *process)
{
    for (int generations = 0; !process->name && generations < MAX_ANCESTORS; generations++) {
        if (process->history.count == 0 || process->history.at[0].kind != HW_CHANGE_FORK)
            break;
        process = &spaces->processes.at[process->history.at[0].parent];
    }
    return process->name ? process->name : "";
}

static hw_error *summarize(struct summary *summary)
{
    const struct hw_recording *recording = summary->recording;
    HW_EACH (event, &recording->events.all)
        HW_TRY(add_row(&summary->events, event->name, event->samples, HW_NONE, NULL));
    HW_EACH (process, &recording->spaces.processes)
        if (process->samples && process->pid != HW_NONE)
            HW_TRY(add_row(&summary->processes, name_of(&recording->spaces, process),
                           process->samples, process->pid, NULL));
    HW_TRY(list_objects(recording, &summary->objects));
    hw_sort_with(&summary->processes, by_falling_samples);
    hw_sort_with(&summary->objects, by_falling_samples);
    return NULL;
}

static void put_fact(struct hw_buf *out, const char *label, const char *text)
{
    if (!text)
        return;
    hw_buf_printf(out, "  %-16s", label);
    hw_put_printable(out, text);
    hw_buf_putc(out, '\n');
}

static void put_table(struct hw_buf *out, const char *title, const row_vec *rows, size_t most,
                      uint64_t total)
{
    hw_buf_printf(out, "\n%12s  %6s  %s\n", "samples", "share", title);
    HW_EACH_OF (row, rows->at, HW_MIN(rows->count, most)) {
        hw_buf_printf(out, "%12" PRIu64 "  %5.1f%%  ", row->samples,
                      hw_percent(row->samples, total));
        if (row->pid != HW_NONE)
            hw_buf_printf(out, "%-8" PRIu32 " ", row->pid);
        if (row->build_id)
            hw_buf_printf(out, "%-40s ",
                          row->build_id->size ? hw_build_id_text(row->build_id).text : "-");
        hw_put_printable(out, row->name);
        hw_buf_putc(out, '\n');
    }
    if (rows->count > most)
        hw_buf_printf(out, "%22sand %zu more, which --json lists\n", "", rows->count - most);
}

#define EACH_FACT(X) X(command) X(host) X(kernel) X(arch) X(cpu) X(perf_version)

static void put_summary(struct hw_buf *out, const struct summary *summary)
{
    const struct hw_recording *recording = summary->recording;
    const struct hw_totals *totals = &recording->totals;
    hw_buf_printf(out, "  %-16s%" PRIu64 "\n", "samples", totals->samples);
    hw_buf_printf(out, "  %-16s%" PRIu64 "\n", "branch entries", totals->branch_entries);
    if (recording->lost)
        hw_buf_printf(out, "  %-16s%" PRIu64 "\n", "lost records", recording->lost);
    if (totals->aux_bytes)
        hw_buf_printf(out, "  %-16s%s, %" PRIu64 " bytes\n", "trace",
                      hw_aux_name(recording->aux_kind), totals->aux_bytes);
#define X(fact) put_fact(out, #fact, recording->origin.fact);
    EACH_FACT(X)
#undef X
    put_table(out, "event", &summary->events, SIZE_MAX, totals->samples);
    put_table(out, "pid      process", &summary->processes, MAX_PROCESS_ROWS, totals->samples);
    put_table(out, "build-id                                 object", &summary->objects, SIZE_MAX,
              totals->samples);
}

static void put_json_text(struct hw_buf *out, const char *key, const char *text)
{
    hw_buf_printf(out, ",\n  \"%s\": ", key);
    if (text)
        hw_json_string(out, text);
    else
        hw_buf_puts(out, "null");
}

static void put_json_table(struct hw_buf *out, const char *key, const row_vec *rows, uint64_t total)
{
    hw_buf_printf(out, ",\n  \"%s\": [", key);
    HW_EACH (row, rows) {
        hw_buf_printf(out, "%s\n    {\"%s\": ", row == rows->at ? "" : ",",
                      row->build_id ? "path" : "name");
        hw_json_string(out, row->name);
        if (row->pid != HW_NONE)
            hw_buf_printf(out, ", \"pid\": %" PRIu32, row->pid);
        if (row->build_id)
            hw_buf_printf(out,
                          row->build_id->size ? ", \"build_id\": \"%s\"" : ", \"build_id\": null",
                          hw_build_id_text(row->build_id).text);
        hw_buf_printf(out, ", \"samples\": %" PRIu64 ", \"share\": %.6f}", row->samples,
                      hw_percent(row->samples, total) / 100);
    }
    hw_buf_puts(out, rows->count ? "\n  ]" : "]");
}

static void put_json_summary(struct hw_buf *out, const struct summary *summary)
{
    const struct hw_recording *recording = summary->recording;
    const struct hw_totals *totals = &recording->totals;
    hw_buf_printf(out, ",\n  \"samples\": %" PRIu64, totals->samples);
    hw_buf_printf(out, ",\n  \"branch_entries\": %" PRIu64, totals->branch_entries);
    hw_buf_printf(out, ",\n  \"lost_records\": %" PRIu64, recording->lost);
    put_json_text(out, "trace", totals->aux_bytes ? hw_aux_name(recording->aux_kind) : NULL);
#define X(fact) put_json_text(out, #fact, recording->origin.fact);
    EACH_FACT(X)
#undef X
    put_json_table(out, "events", &summary->events, totals->samples);
    put_json_table(out, "processes", &summary->processes, totals->samples);
    put_json_table(out, "objects", &summary->objects, totals->samples);
}

static hw_error *describe_recording(struct cli *cli, const char *path, struct hw_input *input,
                                    bool as_json, struct hw_buf *out)
{
    HW_SCOPED(hw_recording_free) struct hw_recording recording = {0};
    const struct hw_perf_options options = {.plain_samples = true};
    HW_TRY(hw_recording_read(&recording, path, input, NULL, &options, &cli->env));
    hw_stage_done(&cli->env, "read");
    HW_SCOPED(summary_free) struct summary summary = {&recording};
    HW_TRY(summarize(&summary));
    (as_json ? put_json_summary : put_summary)(out, &summary);
    return NULL;
}

static hw_error *run(struct cli *cli)
{
    bool as_json = false;
    const struct cli_flag flags[] = {
        CLI_SWITCH("json", &as_json, "write JSON instead of tables"),
        {0},
    };
    HW_TRY(cli_parse(cli, flags));
    HW_TRY(cli_expect_operands(cli, 1, 1, "the profile"));
    const char *path = cli->operands.at[0];

    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    enum hw_format format = HW_FORMAT_PERF;
    HW_TRY(hw_perf_open(path, &input));
    if (input)
        HW_TRY(hw_format_detect(input, &format));

    HW_SCOPED(hw_buf_free) struct hw_buf out = {0};
    if (as_json) {
        hw_buf_printf(&out, "{\n  \"format\": \"%s\"", kinds[format].name);
    } else {
        hw_put_printable(&out, input ? input->name : path);
        hw_buf_printf(&out, ": %s\n", kinds[format].description);
    }
    if (format == HW_FORMAT_PERF)
        HW_TRY(describe_recording(cli, path, input, as_json, &out));
    if (as_json)
        hw_buf_puts(&out, "\n}\n");
    return hw_output_save("-", &out);
}

const struct cli_command cli_inspect = {
    .name = "inspect",
    .summary = "say what a recording holds",
    .usage = "PROFILE [--json]",
    .details =
        "Lists the events, processes and objects of a perf recording, each with its share of\n"
        "the samples. For any other profile, says which format it has.",
    .example = "hotweld inspect perf.data",
    .run = run,
};
