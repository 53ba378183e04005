// The report for programs.
#include "report/report.h"
#include "report/views/json_writer.h"

static void put_location(struct hw_json *json, uint64_t address, struct hw_source_line source)
{
    hw_json_address(json, "address", address);
    if (source.file) {
        hw_json_text(json, "file", source.file);
        hw_json_number(json, "line", source.line);
    }
}

static void put_binary(const struct hw_binary *binary, struct hw_json *json)
{
    hw_json_open_object(json, "binary");
    hw_json_text(json, "path", binary->path);
    hw_json_text(json, "arch", binary->arch->name);
    hw_json_text(json, "build_id", hw_build_id_text(&binary->build_id).text);
    hw_json_number(json, "functions", binary->funcs.count);
    hw_json_bool(json, "stripped", binary->is_stripped);
    hw_json_bool(json, "relocations", binary->has_relocs);
    hw_json_bool(json, "rewritten", binary->is_rewritten);
    hw_json_close_object(json);
}

static void put_profile(const struct hw_report *report, struct hw_json *json)
{
    hw_json_open_object(json, "profile");
    hw_json_text(json, "kind", report->has_branches ? "branches" : "samples");
    hw_json_text(json, "unit", hw_report_unit(report));
    hw_json_number(json, "heat", report->heat);
    hw_json_number(json, "functions", report->funcs.count);
    hw_json_number(json, "counts", report->staleness.total);
    hw_json_number(json, "stale_counts", report->staleness.stale);
    if (report->has_branches)
        hw_json_real(json, "expected_gain", "%.1f", hw_expected_gain(report->unseen) / 100.0);
    hw_json_real(json, "density", "%.3f", report->density);
    hw_json_close_object(json);
}

static void put_verdict(const struct hw_report *report, struct hw_json *json)
{
    hw_json_open_list(json, "verdict");
    HW_EACH (finding, &report->verdict) {
        hw_json_open_object(json, NULL);
        hw_json_text(json, "level", hw_finding_level_name(finding->level));
        hw_json_text(json, "topic", finding->topic);
        hw_json_text(json, "text", finding->text);
        hw_json_close_object(json);
    }
    hw_json_close_list(json);
}

static void put_funcs(struct hw_report *report, size_t top, struct hw_json *json)
{
    hw_json_open_list(json, "functions");
    HW_EACH_OF (hot, report->funcs.at, HW_MIN(top, report->funcs.count)) {
        const struct hw_func_counts *counts = hot->counts;
        const struct hw_func *func = &report->binary->funcs.at[counts->func];
        hw_json_open_object(json, NULL);
        hw_json_text(json, "name", hw_label(&report->labels, counts->func));
        hw_json_text(json, "symbol", hw_symbol_label(&report->labels, counts->func));
        hw_json_number(json, "heat", hot->heat);
        hw_json_real(json, "percent", "%.4f", hw_percent(hot->heat, report->heat));
        hw_json_number(json, "calls", counts->entered);
        hw_json_number(json, "mispredicts", hot->mispredicts);
        hw_json_number(json, "size", func->size);
        hw_json_number(json, "executed_bytes", hot->executed_bytes);
        hw_json_bool(json, "stale", counts->misfit > 0);
        put_location(json, func->address, hw_line_of_func(report->labels.lines, func->address));
        hw_json_close_object(json);
    }
    hw_json_close_list(json);
}

static void put_calls(struct hw_report *report, size_t top, struct hw_json *json)
{
    hw_json_open_list(json, "calls");
    HW_EACH_OF (call, report->calls.at, HW_MIN(top, report->calls.count)) {
        hw_json_open_object(json, NULL);
        hw_json_text(json, "caller", hw_label(&report->labels, call->caller));
        hw_json_text(json, "callee", hw_label(&report->labels, call->callee));
        hw_json_number(json, "count", call->count);
        put_location(json, call->address, hw_line_of_insn(report->labels.lines, call->address));
        hw_json_close_object(json);
    }
    hw_json_close_list(json);
}

static void put_branches(struct hw_report *report, size_t top, struct hw_json *json)
{
    hw_json_open_list(json, "mispredicts");
    HW_EACH_OF (branch, report->branches.at, HW_MIN(top, report->branches.count)) {
        const struct hw_func *func = &report->binary->funcs.at[branch->func];
        hw_json_open_object(json, NULL);
        hw_json_text(json, "function", hw_label(&report->labels, branch->func));
        hw_json_number(json, "offset", branch->address - func->address);
        hw_json_number(json, "mispredicts", branch->mispredicts);
        hw_json_number(json, "executed", branch->executed);
        put_location(json, branch->address, hw_line_of_insn(report->labels.lines, branch->address));
        hw_json_close_object(json);
    }
    hw_json_close_list(json);
}

static void put_footprints(const struct hw_report *report, struct hw_json *json)
{
    static const char *const keys[] = {
#define X(name, key, bits) key,
        HW_GRANULES(X)
#undef X
    };
    hw_json_open_list(json, "footprint");
    HW_EACH_OF (footprint, report->footprints, HW_FOOTPRINT_COUNT) {
        hw_json_open_object(json, NULL);
        hw_json_number(json, "percent", footprint->percent);
        hw_json_number(json, "bytes", footprint->bytes);
        for (size_t granule = 0; granule < HW_GRANULE_COUNT; granule++) {
            hw_json_open_object(json, keys[granule]);
            hw_json_number(json, "now", footprint->now[granule]);
            hw_json_number(json, "packed", footprint->packed[granule]);
            hw_json_close_object(json);
        }
        hw_json_close_object(json);
    }
    hw_json_close_list(json);
}

static void put_quality(const struct hw_quality *quality, struct hw_json *json)
{
    hw_json_open_object(json, "quality");
    hw_json_number(json, "functions", quality->func_count);
    for (enum hw_quality_metric metric = 0; metric < HW_QUALITY_COUNT; metric++)
        hw_json_real(json, hw_quality_key(metric), "%.4f", 100 * quality->of[metric]);
    hw_json_close_object(json);
}

static void put_dyno(const struct hw_dyno *dyno, struct hw_json *json)
{
    hw_json_open_object(json, "dyno_stats");
    for (enum hw_dyno_stat stat = 0; stat < HW_DYNO_COUNT; stat++)
        hw_json_number(json, hw_dyno_label(stat), dyno->of[stat]);
    hw_json_close_object(json);
}

hw_error *hw_report_write_json(struct hw_report *report, size_t top, struct hw_buf *text)
{
    struct hw_json json = {text};
    hw_json_open_object(&json, NULL);
    put_binary(report->binary, &json);
    put_profile(report, &json);
    put_verdict(report, &json);
    put_funcs(report, top, &json);
    put_calls(report, top, &json);
    put_branches(report, top, &json);
    put_footprints(report, &json);
    if (report->has_branches) {
        put_quality(&report->quality, &json);
        put_dyno(&report->dyno, &json);
    } else {
        hw_json_text(&json, "quality", NULL);
        hw_json_text(&json, "dyno_stats", NULL);
    }
    hw_json_close_object(&json);
    HW_TRY(hw_buf_check(&report->labels.scratch));
    return hw_buf_check(text);
}
