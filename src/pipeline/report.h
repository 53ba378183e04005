// Shows a binary as it ran: all of it, or one function.
#pragma once

#include "pipeline/steps/load.h"

enum hw_report_form { HW_REPORT_TEXT, HW_REPORT_JSON, HW_REPORT_HTML };

// Appends the report, with at most `top` items in each ranking.
hw_error *hw_report_sources(const struct hw_sources *sources, enum hw_report_form form, size_t top,
                            const struct hw_env *env, struct hw_buf *text);
hw_error *hw_report_feedback(struct hw_feedback *feedback, enum hw_report_form form, size_t top,
                             struct hw_buf *text);

// Appends the CFG of the function that a user means by `name`, as text or for Graphviz. There need
// be no profile.
hw_error *hw_list_func(const struct hw_sources *sources, const char *name, bool as_dot,
                       const struct hw_env *env, struct hw_buf *text);
