// The report for a terminal. Names come last on each line, because they can be of any length.
#include "report/figures.h"
#include "report/report.h"

enum { NAME_LIMIT = 100, LINE_WIDTH = 100 };

static void put_name(struct hw_report *report, uint32_t func, struct hw_buf *text)
{
    hw_put_printable(text, hw_fitting_label(&report->labels, func, NAME_LIMIT));
}

static void end_row(struct hw_source_line source, struct hw_buf *text)
{
    if (source.file) {
        hw_buf_puts(text, "  at ");
        hw_put_printable(text, source.file);
        hw_buf_printf(text, ":%" PRIu32, source.line);
    }
    hw_buf_putc(text, '\n');
}

static void put_wrapped(const char *words, size_t indent, struct hw_buf *text)
{
    HW_SCOPED(hw_buf_free) struct hw_buf printable = {0};
    hw_put_printable(&printable, words);
    words = hw_buf_text(&printable);
    for (size_t room = LINE_WIDTH - indent; strlen(words) > room;) {
        const char *space = memrchr(words, ' ', room + 1);
        if (!space)
            break;
        hw_buf_printf(text, "%.*s\n%*s", (int)(space - words), words, (int)indent, "");
        words = space + 1;
    }
    hw_buf_printf(text, "%s\n", words);
    text->failed |= printable.failed;
}

static void put_summary(const struct hw_report *report, struct hw_buf *text)
{
    const struct hw_binary *binary = report->binary;
    hw_put_printable(text, binary->path);
    hw_buf_printf(text, " (%s): %s %s in %s of %s functions\n\nVerdict\n", binary->arch->name,
                  hw_grouped(report->heat).text, hw_report_unit(report),
                  hw_grouped(report->funcs.count).text, hw_grouped(binary->funcs.count).text);
    HW_EACH (finding, &report->verdict) {
        size_t start = text->size;
        hw_buf_printf(text, "  %-9s", hw_finding_level_name(finding->level));
        put_wrapped(finding->text, text->size - start, text);
    }
}

static void put_funcs(struct hw_report *report, size_t top, struct hw_buf *text)
{
    hw_buf_printf(text, "\nHottest functions\n   share    sum %16s %14s %10s  function\n",
                  hw_report_unit(report), "calls", "bytes");
    uint64_t sum = 0;
    HW_EACH_OF (hot, report->funcs.at, HW_MIN(top, report->funcs.count)) {
        const struct hw_func_counts *counts = hot->counts;
        const struct hw_func *func = &report->binary->funcs.at[counts->func];
        hw_add(&sum, hot->heat);
        hw_buf_printf(text, "  %5.1f%% %5.1f%% %16s %14s %10s  ",
                      hw_percent(hot->heat, report->heat), hw_percent(sum, report->heat),
                      hw_grouped(hot->heat).text,
                      report->has_branches ? hw_grouped(counts->entered).text : "-",
                      hw_grouped(func->size).text);
        put_name(report, counts->func, text);
        hw_buf_puts(text, counts->misfit ? "  [stale]" : "");
        end_row(hw_line_of_func(report->labels.lines, func->address), text);
    }
}

static void put_calls(struct hw_report *report, size_t top, struct hw_buf *text)
{
    hw_buf_puts(text, "\nHottest call edges\n");
    if (report->calls.count == 0)
        hw_buf_puts(text, "  The profile records none.\n");
    else
        hw_buf_printf(text, "  %14s  caller -> callee\n", "calls");
    HW_EACH_OF (call, report->calls.at, HW_MIN(top, report->calls.count)) {
        hw_buf_printf(text, "  %14s  ", hw_grouped(call->count).text);
        put_name(report, call->caller, text);
        hw_buf_puts(text, " -> ");
        put_name(report, call->callee, text);
        end_row(hw_line_of_insn(report->labels.lines, call->address), text);
    }
}

static void put_branches(struct hw_report *report, size_t top, struct hw_buf *text)
{
    hw_buf_puts(text, "\nWorst mispredicted branches\n");
    if (report->branches.count == 0)
        hw_buf_puts(text, "  The profile records none.\n");
    else
        hw_buf_printf(text, "  %14s %14s %7s  branch\n", "mispredicts", "executed", "rate");
    HW_EACH_OF (branch, report->branches.at, HW_MIN(top, report->branches.count)) {
        hw_buf_printf(text, "  %14s %14s %6.1f%%  ", hw_grouped(branch->mispredicts).text,
                      hw_grouped(branch->executed).text,
                      hw_percent(branch->mispredicts, branch->executed));
        put_name(report, branch->func, text);
        hw_buf_printf(text, "+0x%" PRIx64,
                      branch->address - report->binary->funcs.at[branch->func].address);
        end_row(hw_line_of_insn(report->labels.lines, branch->address), text);
    }
}

static void put_footprints(const struct hw_report *report, struct hw_buf *text)
{
    hw_buf_printf(text, "\nFootprint of the hot code, now and if packed\n  %12s %11s%22s%22s%22s\n",
                  hw_report_unit(report), "code", "64 B cache lines", "4 KiB pages", "2 MiB pages");
    HW_EACH_OF (footprint, report->footprints, HW_FOOTPRINT_COUNT) {
        hw_buf_printf(text, "  %11u%% %11s", footprint->percent,
                      hw_byte_size(footprint->bytes).text);
        for (size_t granule = 0; granule < HW_GRANULE_COUNT; granule++) {
            struct hw_figure packed = hw_grouped(footprint->packed[granule]);
            hw_buf_printf(text, "%*s -> %s", 18 - (int)strlen(packed.text),
                          hw_grouped(footprint->now[granule]).text, packed.text);
        }
        hw_buf_putc(text, '\n');
    }
}

static void put_quality(const struct hw_report *report, struct hw_buf *text)
{
    hw_buf_printf(text, "\nProfile quality\n  %16.1f  density\n  %15.2f%%  stale counts\n",
                  report->density, hw_percent(report->staleness.stale, report->staleness.total));
    if (report->quality.func_count == 0)
        return;
    hw_buf_printf(text, "  At the %dth percentile of the %s most often called functions:\n",
                  HW_QUALITY_PERCENTILE, hw_grouped(report->quality.func_count).text);
    for (enum hw_quality_metric metric = 0; metric < HW_QUALITY_COUNT; metric++)
        hw_buf_printf(text, "  %15.2f%%  %s\n", 100 * report->quality.of[metric],
                      hw_quality_label(metric));
}

hw_error *hw_report_write_text(struct hw_report *report, size_t top, struct hw_buf *text)
{
    put_summary(report, text);
    put_funcs(report, top, text);
    if (report->has_branches) {
        put_calls(report, top, text);
        put_branches(report, top, text);
    }
    put_footprints(report, text);
    put_quality(report, text);
    if (report->has_branches) {
        hw_buf_printf(text, "\nDyno-stats, of the functions that hold %.1f%% of the instructions\n",
                      hw_percent(report->measured_heat, report->heat));
        hw_dyno_write(&report->dyno, NULL, text);
    }
    HW_TRY(hw_buf_check(&report->labels.scratch));
    return hw_buf_check(text);
}
