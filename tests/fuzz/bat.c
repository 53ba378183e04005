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

    HW_SCOPED(close_subject) struct subject subject = {0};
    open_subject(&subject, "optimized");
    replace_section(&subject, HW_BAT_SECTION, data, size);
    hw_bat_free(&subject.target.bat);
    HW_TRY(hw_bat_read(subject.target.binary, &subject.target.bat));
    HW_TRY(hw_inputs_read(&subject.inputs, &subject.target, "optimized.preagg"));
    return convert(&subject);
}
