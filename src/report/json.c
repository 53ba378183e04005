// The report for programs. Addresses are hex strings, because JSON's readers round large numbers.
#include "base/json.h"
#include "report/report.h"

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void put_text(struct hw_buf *json, const char *lead, const char *text)
{
    hw_buf_puts(json, lead);
    hw_json_string(json, text);
}

// Starts an item of a list on a line of its own.
static void open_item(struct hw_buf *json, size_t index)
{
    hw_buf_puts(json, index == 0 ? "\n    {" : ",\n    {");
}

// Ends an item with the place that it is about.
static void close_item(struct hw_buf *json, uint64_t address, struct hw_source_line source)
{
    hw_buf_printf(json, ", \"address\": \"0x%" PRIx64 "\"", address);
    if (source.file) {
        put_text(json, ", \"file\": ", source.file);
        hw_buf_printf(json, ", \"line\": %" PRIu32, source.line);
    }
    hw_buf_putc(json, '}');
}

static void put_summary(const struct hw_report *report, struct hw_buf *json)
{
    const struct hw_binary *binary = report->job->binary;
    put_text(json, "  \"binary\": {\"path\": ", binary->path);
    hw_buf_printf(json,
                  ", \"arch\": \"%s\", \"build_id\": \"%s\", \"functions\": %zu, \"stripped\": %s, "
                  "\"relocations\": %s, \"rewritten\": %s},\n",
                  binary->arch->name, hw_build_id_text(&binary->build_id).text, binary->funcs.count,
                  boolean(binary->is_stripped), boolean(binary->has_relocs),
                  boolean(binary->is_rewritten));
    hw_buf_printf(json,
                  "  \"profile\": {\"kind\": \"%s\", \"unit\": \"%s\", \"heat\": %" PRIu64
                  ", \"functions\": %zu, \"counts\": %" PRIu64 ", \"stale_counts\": %" PRIu64
                  ", \"density\": %.3f},\n",
                  report->has_branches ? "branches" : "samples", hw_report_unit(report),
                  report->heat, report->funcs.count, report->staleness.total,
                  report->staleness.stale, report->density);
    hw_buf_puts(json, "  \"verdict\": [");
    HW_EACH (finding, &report->verdict) {
        open_item(json, finding - report->verdict.at);
        hw_buf_printf(json, "\"level\": \"%s\", \"topic\": \"%s\"",
                      hw_finding_level_name(finding->level), finding->topic);
        put_text(json, ", \"text\": ", finding->text);
        hw_buf_putc(json, '}');
    }
    hw_buf_puts(json, "\n  ],\n");
}

static void put_funcs(struct hw_report *report, size_t top, struct hw_buf *json)
{
    hw_buf_puts(json, "  \"functions\": [");
    HW_EACH_OF (hot, report->funcs.at, HW_MIN(top, report->funcs.count)) {
        const struct hw_func_counts *counts = hot->counts;
        const struct hw_func *func = &report->job->binary->funcs.at[counts->func];
        open_item(json, hot - report->funcs.at);
        put_text(json, "\"name\": ", hw_label(&report->labels, counts->func));
        put_text(json, ", \"symbol\": ", hw_symbol_label(&report->labels, counts->func));
        hw_buf_printf(json,
                      ", \"heat\": %" PRIu64 ", \"percent\": %.4f, \"calls\": %" PRIu64
                      ", \"mispredicts\": %" PRIu64 ", \"size\": %" PRIu32
                      ", \"executed_bytes\": %" PRIu32 ", \"stale\": %s",
                      hot->heat, hw_percent(hot->heat, report->heat), counts->entered,
                      hot->mispredicts, func->size, hot->executed_bytes,
                      boolean(counts->misfit > 0));
        close_item(json, func->address, hw_line_of_func(report->labels.lines, func->address));
    }
    hw_buf_puts(json, "\n  ],\n");
}

static void put_calls(struct hw_report *report, size_t top, struct hw_buf *json)
{
    hw_buf_puts(json, "  \"calls\": [");
    HW_EACH_OF (call, report->calls.at, HW_MIN(top, report->calls.count)) {
        open_item(json, call - report->calls.at);
        put_text(json, "\"caller\": ", hw_label(&report->labels, call->caller));
        put_text(json, ", \"callee\": ", hw_label(&report->labels, call->callee));
        hw_buf_printf(json, ", \"count\": %" PRIu64, call->count);
        close_item(json, call->address, hw_line_of_insn(report->labels.lines, call->address));
    }
    hw_buf_puts(json, "\n  ],\n");
}

static void put_branches(struct hw_report *report, size_t top, struct hw_buf *json)
{
    hw_buf_puts(json, "  \"mispredicts\": [");
    HW_EACH_OF (branch, report->branches.at, HW_MIN(top, report->branches.count)) {
        open_item(json, branch - report->branches.at);
        put_text(json, "\"function\": ", hw_label(&report->labels, branch->func));
        hw_buf_printf(
            json, ", \"offset\": %" PRIu64 ", \"mispredicts\": %" PRIu64 ", \"executed\": %" PRIu64,
            branch->address - report->job->binary->funcs.at[branch->func].address,
            branch->mispredicts, branch->executed);
        close_item(json, branch->address, hw_line_of_insn(report->labels.lines, branch->address));
    }
    hw_buf_puts(json, "\n  ],\n");
}

static void put_footprints(const struct hw_report *report, struct hw_buf *json)
{
    static const char *const keys[] = {
#define X(name, key, bits) key,
        HW_GRAINS(X)
#undef X
    };
    hw_buf_puts(json, "  \"footprint\": [");
    HW_EACH_OF (footprint, report->footprints, HW_FOOTPRINT_COUNT) {
        open_item(json, footprint - report->footprints);
        hw_buf_printf(json, "\"percent\": %u, \"bytes\": %" PRIu64, footprint->percent,
                      footprint->bytes);
        for (size_t grain = 0; grain < HW_GRAIN_COUNT; grain++)
            hw_buf_printf(json, ", \"%s\": {\"now\": %" PRIu64 ", \"packed\": %" PRIu64 "}",
                          keys[grain], footprint->now[grain], footprint->packed[grain]);
        hw_buf_putc(json, '}');
    }
    hw_buf_puts(json, "\n  ],\n");
}

static void put_bolt_figures(const struct hw_report *report, struct hw_buf *json)
{
    hw_buf_printf(json, "  \"quality\": {\n    \"functions\": %" PRIu32,
                  report->quality.func_count);
    for (enum hw_quality_metric metric = 0; metric < HW_QUALITY_COUNT; metric++)
        hw_buf_printf(json, ",\n    \"%s\": %.4f", hw_quality_key(metric),
                      100 * report->quality.of[metric]);
    hw_buf_puts(json, "\n  },\n  \"dyno_stats\": {");
    for (enum hw_dyno_stat stat = 0; stat < HW_DYNO_COUNT; stat++)
        hw_buf_printf(json, "%s\n    \"%s\": %" PRIu64, stat ? "," : "", hw_dyno_label(stat),
                      report->dyno.of[stat]);
    hw_buf_puts(json, "\n  }\n");
}

hw_error *hw_report_write_json(struct hw_report *report, size_t top, struct hw_buf *json)
{
    hw_buf_puts(json, "{\n");
    put_summary(report, json);
    put_funcs(report, top, json);
    put_calls(report, top, json);
    put_branches(report, top, json);
    put_footprints(report, json);
    if (report->has_branches)
        put_bolt_figures(report, json);
    else
        hw_buf_puts(json, "  \"quality\": null,\n  \"dyno_stats\": null\n");
    hw_buf_puts(json, "}\n");
    HW_TRY(hw_buf_check(&report->labels.scratch));
    return hw_buf_check(json);
}
