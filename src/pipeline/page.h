// The web page for an application: where its time goes, what was moved and what was left, where the
// hot code lay before and after, and how much faster it has become.
#pragma once

#include "overlay/overlay.h"
#include "pipeline/compare.h"
#include "pipeline/optimize_all.h"

// In an overlay that `try` has made.
#define HW_OVERLAY_PAGE HW_OVERLAY_OWN "/report.html"

// Appends, as JSON, what the page shows of a file that has been rewritten. The file is good even
// if that fails, so `details` then stays empty, with a warning.
void hw_page_describe_file(const struct hw_optimized *optimized, struct hw_buf *details);

// The files of `all` have their details. `request` and `race` are NULL if nothing has been timed.
hw_error *hw_page_save(const char *path, const struct hw_optimized_all *all,
                       const struct hw_compare_request *request, const struct hw_race_result *race);
