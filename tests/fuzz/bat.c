// The BAT section, and the translation of a real profile through it.
#include "fuzz.h"

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    HW_SCOPED(hw_bat_free) struct hw_bat parsed = {0};
    HW_SCOPED(hw_bat_free) struct hw_bat again = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf section = {0};
    HW_TRY(hw_bat_parse("input", data, size, &parsed));
    hw_bat_write(&parsed, &section);
    must(hw_bat_parse("output", section.data, section.size, &again));

    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    open_subject(&job, "optimized");
    replace_section(&job, HW_BAT_SECTION, data, size);
    hw_bat_free(&job.bat);
    HW_TRY(hw_bat_read(job.binary, &job.bat));
    HW_TRY(hw_job_read(&job, "optimized.preagg"));
    return convert(&job);
}
