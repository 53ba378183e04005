// The figure that a load generator prints, such as "tps = 1234.5".
#pragma once

#include "base/error.h"

#include <regex.h>

// A zeroed one may be freed.
struct hw_figure {
    regex_t regex;
    bool is_compiled;
};

// `pattern` is a POSIX extended regular expression. The figure is its first group, or without a
// group, the first number after the match on the same line.
hw_error *hw_figure_compile(struct hw_figure *figure, const char *pattern);
void hw_figure_free(struct hw_figure *figure);

// The figure of the last match in `text`, or NAN. It may have commas between thousands, and a unit
// that changes with its size: k, M or G, or ns, us or ms, which gives seconds.
double hw_figure_find(const struct hw_figure *figure, const char *text);
