#include "measure/figure.h"

#include "base/vec.h"

#include <ctype.h>
#include <math.h>

#define DIGITS "0123456789"

hw_error *hw_figure_compile(struct hw_figure *figure, const char *pattern)
{
    int status = regcomp(&figure->regex, pattern, REG_EXTENDED | REG_NEWLINE);
    figure->is_compiled = status == 0;
    if (figure->is_compiled)
        return NULL;
    char cause[128];
    regerror(status, &figure->regex, cause, sizeof cause);
    return hw_fail(HW_ERR_USAGE, "'%s' is not a regular expression: %s", pattern, cause);
}

void hw_figure_free(struct hw_figure *figure)
{
    if (figure->is_compiled)
        regfree(&figure->regex);
    figure->is_compiled = false;
}

static double scale_of(const char *unit)
{
    static const struct {
        const char *name;
        double scale;
    } units[] = {{"k", 1e3},  {"K", 1e3},   {"KB", 1e3},  {"M", 1e6},   {"MB", 1e6}, {"G", 1e9},
                 {"GB", 1e9}, {"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}};
    unit += *unit == ' ';
    HW_EACH_OF (known, units, HW_COUNT(units))
        if (hw_starts_with(unit, known->name) && !isalpha((uint8_t)unit[strlen(known->name)]))
            return known->scale;
    return 1;
}

// The first number that starts within `size` bytes.
static double read_number(const char *text, size_t size)
{
    size_t skipped = strcspn(text, DIGITS);
    if (skipped >= size)
        return NAN;
    const char *at = text + skipped - (skipped && text[skipped - 1] == '.');
    char *end;
    double value = strtod(at, &end);
    while (*end == ',' && (size_t)(end - text) < size && strspn(end + 1, DIGITS) == 3)
        value = 1000 * value + strtod(end + 1, &end);
    return value * scale_of(end);
}

double hw_figure_find(const struct hw_figure *figure, const char *text)
{
    double last = NAN;
    regmatch_t found[2];
    for (const char *at = text; *at; at += HW_MAX(found[0].rm_eo, 1)) {
        if (regexec(&figure->regex, at, 2, found, at > text && at[-1] != '\n' ? REG_NOTBOL : 0))
            break;
        const char *rest = at + found[0].rm_eo;
        double value = found[1].rm_so < 0
                           ? read_number(rest, strcspn(rest, "\r\n"))
                           : read_number(at + found[1].rm_so, found[1].rm_eo - found[1].rm_so);
        last = isnan(value) ? last : value;
    }
    return last;
}
