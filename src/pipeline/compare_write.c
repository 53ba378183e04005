// The result of a comparison, for people and for programs.
#include "pipeline/compare.h"

#include "base/text.h"
#include "report/views/json_writer.h"

#include <math.h>

static const char *name_of(const struct hw_compare_request *request, unsigned side)
{
    return !request->dir ? request->lines[side] : side ? request->dir : "installed";
}

// With four digits, and for a time, in the unit that suits `typical`.
static void put_value(struct hw_buf *text, double value, double typical, bool is_time)
{
    double scale = is_time && typical < 1 ? 1000 : 1;
    int decimals = (int)fmax(0, 3 - floor(log10(typical * scale)));
    hw_buf_printf(text, "%.*f%s", decimals, value * scale,
                  !is_time    ? ""
                  : scale > 1 ? " ms"
                              : " s");
}

static void put_side(const struct hw_compare_request *request, const struct hw_side *side,
                     struct hw_buf *text)
{
    static const char *const metrics[] = {"time", "CPU time", "throughput", "latency"};
    bool is_time = !request->race.pattern;
    double cpu = fmax(side->user_seconds + side->system_seconds, 1e-3);
    hw_buf_printf(text, "\n  %s: ", metrics[request->race.metric]);
    put_value(text, side->median, side->median, is_time);
    hw_buf_printf(text, " (median of %zu runs, from ", side->values.count);
    put_value(text, side->least, side->median, is_time);
    hw_buf_puts(text, " to ");
    put_value(text, side->most, side->median, is_time);
    hw_buf_puts(text, ")  [user ");
    put_value(text, side->user_seconds, cpu, true);
    hw_buf_puts(text, ", system ");
    put_value(text, side->system_seconds, cpu, true);
    hw_buf_puts(text, "]\n");
}

static void put_finding(const struct hw_compare_request *request,
                        const struct hw_race_result *result, struct hw_buf *text)
{
    const struct hw_estimate *speedup = &result->speedup;
    const char *subject = request->dir ? "the optimized command" : "B";
    if (hw_finding_of(result) == HW_NO_DIFFERENCE)
        hw_buf_printf(text, "no measurable difference: %s is between %.3f and %.3f times as fast",
                      subject, speedup->low, speedup->high);
    else
        hw_buf_printf(text, "%s: %s is %.3f times as fast, between %.3f and %.3f",
                      hw_finding_of(result) == HW_FASTER ? "faster" : "slower", subject,
                      speedup->ratio, speedup->low, speedup->high);
    hw_buf_puts(text, " with 95% confidence\n");
}

void hw_comparison_write_text(const struct hw_compare_request *request,
                              const struct hw_race_result *result, struct hw_buf *text)
{
    for (unsigned side = 0; side < 2; side++) {
        hw_buf_puts(text, !request->dir ? (side ? "B: " : "A: ") : side ? "with " : "as ");
        hw_put_printable(text, name_of(request, side));
        put_side(request, &result->sides[side], text);
    }
    hw_buf_puts(text,
                result->checked_output
                    ? "the output and the exit status were the same in every run\n"
                    : "the exit status was the same in every run; the output was not checked\n");
    put_finding(request, result, text);
    if (request->race.goal.threshold)
        hw_buf_printf(text, "the threshold of %g is %s\n", request->race.goal.threshold,
                      hw_meets_threshold(request, result) ? "met"
                      : result->speedup.high < request->race.goal.threshold
                          ? "not met"
                          : "not shown to be met");
}

static void put_json_side(struct hw_json *json, const char *name, const struct hw_side *side)
{
    hw_json_open_object(json, NULL);
    hw_json_text(json, "name", name);
    hw_json_real(json, "median", "%.9g", side->median);
    hw_json_real(json, "min", "%.9g", side->least);
    hw_json_real(json, "max", "%.9g", side->most);
    hw_json_real(json, "user_seconds", "%.6f", side->user_seconds);
    hw_json_real(json, "system_seconds", "%.6f", side->system_seconds);
    hw_json_open_list(json, "values");
    HW_EACH (value, &side->values)
        hw_json_real(json, NULL, "%.9g", *value);
    hw_json_close_list(json);
    hw_json_close_object(json);
}

void hw_comparison_write_json(const struct hw_compare_request *request,
                              const struct hw_race_result *result, struct hw_buf *text)
{
    static const char *const findings[] = {"no measurable difference", "faster", "slower"};
    static const char *const metrics[] = {"time", "cpu_time", "throughput", "latency"};
    struct hw_json json = {text};
    hw_json_open_object(&json, NULL);
    hw_json_text(&json, "verdict", findings[hw_finding_of(result)]);
    hw_json_real(&json, "speedup", "%.6g", result->speedup.ratio);
    hw_json_real(&json, "low", "%.6g", result->speedup.low);
    hw_json_real(&json, "high", "%.6g", result->speedup.high);
    hw_json_real(&json, "confidence", "%.2f", 0.95);
    if (request->race.goal.threshold)
        hw_json_bool(&json, "meets_threshold", hw_meets_threshold(request, result));
    hw_json_text(&json, "metric", metrics[request->race.metric]);
    hw_json_bool(&json, "output_checked", result->checked_output);
    hw_json_bool(&json, "timed_out", !result->speedup.is_clear);
    hw_json_number(&json, "batches", result->batches);
    hw_json_real(&json, "seconds", "%.3f", result->seconds);
    hw_json_open_list(&json, "commands");
    for (unsigned side = 0; side < 2; side++)
        put_json_side(&json, name_of(request, side), &result->sides[side]);
    hw_json_close_list(&json);
    hw_json_close_object(&json);
}
