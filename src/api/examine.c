// The public reports, and the overlap of two profiles.
#include "api/job.h"
#include "pipeline/diff.h"
#include "pipeline/report.h"

hw_error *hotweld_job_report(struct hotweld_job *job, enum hotweld_report_form form, size_t top,
                             char **text, size_t *size)
{
    static const enum hw_report_form forms[] = {
        [HOTWELD_REPORT_TEXT] = HW_REPORT_TEXT,
        [HOTWELD_REPORT_JSON] = HW_REPORT_JSON,
        [HOTWELD_REPORT_HTML] = HW_REPORT_HTML,
    };
    HW_TRY(hw_handle_expect(&job->handle, HW_HANDLE_WRITING, __func__));
    if (form >= HW_COUNT(forms))
        return hw_fail(HW_ERR_USAGE, "there is no form of report %u", form);
    HW_SCOPED(hw_buf_free) struct hw_buf buf = {0};
    HW_TRY(hw_handle_fail_on(
        &job->handle, hw_report_feedback(&job->feedback, forms[form], top ?: SIZE_MAX, &buf)));
    return hw_give_to_caller(&buf, text, size);
}

hw_error *hotweld_overlap(const char *before, const char *after, const char *binary,
                          double *overlap)
{
    HW_SCOPED(hw_diff_free) struct hw_diff diff = {{before}, {after}};
    HW_TRY(hw_diff_profiles(&diff, binary, &(struct hw_env){hw_choose_threads(0)}));
    *overlap = diff.overlap.overlap;
    return NULL;
}
