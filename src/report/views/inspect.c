#include "report/views/inspect.h"

#include "base/sort.h"
#include "base/text.h"
#include "report/figures.h"
#include "report/views/json_writer.h"

enum { MAX_PROCESS_ROWS = 20, MAX_ANCESTORS = 100 };

static const struct {
    const char *key, *description;
} formats[] = {
    [HW_FORMAT_FDATA] = {"fdata", "a profile in BOLT's fdata format"},
    [HW_FORMAT_YAML] = {"yaml", "a profile in BOLT's YAML format"},
    [HW_FORMAT_PREAGG] = {"preagg", "pre-aggregated traces"},
    [HW_FORMAT_PERF] = {"perf", "a perf recording"},
    [HW_FORMAT_EMPTY] = {"empty", "empty"},
};

// The fields of struct hw_origin that are shown, under their own names.
#define ORIGIN_FIELDS(X) X(command) X(host) X(kernel) X(arch) X(cpu) X(perf_version)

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

static hw_error *list_processes(const struct hw_spaces *spaces, hw_inspected_vec *rows)
{
    HW_EACH (process, &spaces->processes)
        if (process->samples && process->pid != HW_NONE)
            HW_TRY(hw_vec_push(rows, {name_of(spaces, process), process->samples, process->pid}));
    return hw_sort_falling(rows, samples);
}

static hw_error *list_objects(const struct hw_recording *recording, hw_inspected_vec *rows)
{
    static const struct hw_build_id none;
    HW_EACH (object, &recording->objects.all)
        HW_TRY(hw_vec_push(rows, {object->path, 0, HW_NONE, &object->build_id}));

    HW_SCOPED(hw_vec_free) hw_share_vec shares = {0};
    HW_TRY(hw_recording_shares(recording, &shares));
    uint64_t kernel = recording->totals.kernel_samples, rest = recording->totals.samples - kernel;
    HW_EACH (share, &shares) {
        rows->at[share->object - recording->objects.all.at].samples = share->hits;
        rest -= share->hits;
    }
    if (kernel)
        HW_TRY(hw_vec_push(rows, {"[kernel]", kernel, HW_NONE, &none}));
    if (rest)
        HW_TRY(hw_vec_push(rows, {"[no file]", rest, HW_NONE, &none}));
    return hw_sort_falling(rows, samples);
}

hw_error *hw_inspect(const char *path, const struct hw_env *env, struct hw_inspection *inspection)
{
    HW_TRY(hw_perf_open(path, &inspection->input));
    inspection->name = inspection->input ? inspection->input->name : path;
    inspection->format = HW_FORMAT_PERF;
    if (inspection->input)
        HW_TRY(hw_format_detect(inspection->input, &inspection->format));
    if (inspection->format != HW_FORMAT_PERF)
        return NULL;

    struct hw_recording *recording = &inspection->recording;
    const struct hw_perf_options options = {.plain_samples = true};
    HW_TRY(hw_recording_read(recording, path, inspection->input, NULL, &options, env));
    if (recording->has_successor)
        hw_warn(env, "%s holds several recordings, one after another; this is the first",
                inspection->name);
    hw_stage_done(env, "read");
    HW_EACH (event, &recording->events.all)
        HW_TRY(hw_vec_push(&inspection->events, {event->name, event->samples, HW_NONE}));
    HW_TRY(list_processes(&recording->spaces, &inspection->processes));
    return list_objects(recording, &inspection->objects);
}

void hw_inspection_free(struct hw_inspection *inspection)
{
    hw_vec_free(&inspection->events);
    hw_vec_free(&inspection->processes);
    hw_vec_free(&inspection->objects);
    hw_recording_free(&inspection->recording);
    hw_input_close(inspection->input);
}

static void put_fact(const char *label, const char *fact, struct hw_buf *text)
{
    if (!fact)
        return;
    hw_buf_printf(text, "  %-16s", label);
    hw_put_printable(text, fact);
    hw_buf_putc(text, '\n');
}

static void put_table(const char *title, const hw_inspected_vec *rows, size_t most, uint64_t total,
                      struct hw_buf *text)
{
    hw_buf_printf(text, "\n%12s  %6s  %s\n", "samples", "share", title);
    HW_EACH_OF (row, rows->at, HW_MIN(rows->count, most)) {
        hw_buf_printf(text, "%12" PRIu64 "  %5.1f%%  ", row->samples,
                      hw_percent(row->samples, total));
        if (row->pid != HW_NONE)
            hw_buf_printf(text, "%-8" PRIu32 " ", row->pid);
        if (row->build_id)
            hw_buf_printf(text, "%-40s ",
                          row->build_id->size ? hw_build_id_text(row->build_id).text : "-");
        hw_put_printable(text, row->name);
        hw_buf_putc(text, '\n');
    }
    if (rows->count > most)
        hw_buf_printf(text, "%22sand %zu more, which the JSON form lists\n", "",
                      rows->count - most);
}

void hw_inspection_write_text(const struct hw_inspection *inspection, struct hw_buf *text)
{
    hw_put_printable(text, inspection->name);
    hw_buf_printf(text, ": %s\n", formats[inspection->format].description);
    if (inspection->format != HW_FORMAT_PERF)
        return;

    const struct hw_recording *recording = &inspection->recording;
    const struct hw_totals *totals = &recording->totals;
    hw_buf_printf(text, "  %-16s%" PRIu64 "\n", "samples", totals->samples);
    hw_buf_printf(text, "  %-16s%" PRIu64 "\n", "branch entries", totals->branch_entries);
    if (recording->lost)
        hw_buf_printf(text, "  %-16s%" PRIu64 "\n", "lost records", recording->lost);
    if (totals->aux_bytes)
        hw_buf_printf(text, "  %-16s%s, %" PRIu64 " bytes\n", "trace",
                      hw_aux_name(recording->aux_kind), totals->aux_bytes);
#define X(field) put_fact(#field, recording->origin.field, text);
    ORIGIN_FIELDS(X)
#undef X
    put_table("event", &inspection->events, SIZE_MAX, totals->samples, text);
    put_table("pid      process", &inspection->processes, MAX_PROCESS_ROWS, totals->samples, text);
    put_table("build-id                                 object", &inspection->objects, SIZE_MAX,
              totals->samples, text);
}

static void put_json_list(const char *key, const hw_inspected_vec *rows, uint64_t total,
                          struct hw_json *json)
{
    hw_json_open_list(json, key);
    HW_EACH (row, rows) {
        hw_json_open_object(json, NULL);
        hw_json_text(json, row->build_id ? "path" : "name", row->name);
        if (row->pid != HW_NONE)
            hw_json_number(json, "pid", row->pid);
        if (row->build_id)
            hw_json_text(json, "build_id",
                         row->build_id->size ? hw_build_id_text(row->build_id).text : NULL);
        hw_json_number(json, "samples", row->samples);
        hw_json_real(json, "share", "%.6f", hw_percent(row->samples, total) / 100);
        hw_json_close_object(json);
    }
    hw_json_close_list(json);
}

static void put_json_recording(const struct hw_inspection *inspection, struct hw_json *json)
{
    const struct hw_recording *recording = &inspection->recording;
    const struct hw_totals *totals = &recording->totals;
    hw_json_number(json, "samples", totals->samples);
    hw_json_number(json, "branch_entries", totals->branch_entries);
    hw_json_number(json, "lost_records", recording->lost);
    hw_json_text(json, "trace", totals->aux_bytes ? hw_aux_name(recording->aux_kind) : NULL);
#define X(field) hw_json_text(json, #field, recording->origin.field);
    ORIGIN_FIELDS(X)
#undef X
    put_json_list("events", &inspection->events, totals->samples, json);
    put_json_list("processes", &inspection->processes, totals->samples, json);
    put_json_list("objects", &inspection->objects, totals->samples, json);
}

void hw_inspection_write_json(const struct hw_inspection *inspection, struct hw_buf *text)
{
    struct hw_json json = {text};
    hw_json_open_object(&json, NULL);
    hw_json_text(&json, "format", formats[inspection->format].key);
    if (inspection->format == HW_FORMAT_PERF)
        put_json_recording(inspection, &json);
    hw_json_close_object(&json);
}
