// The two pseudo-probe sections, and YAML with what they say. An input is the size of
// .pseudo_probe_desc in two bytes, that section, and then .pseudo_probe.
#include "base/cursor.h"
#include "fuzz.h"

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    struct hw_cursor cursor = hw_cursor_over(data, size);
    size_t descriptors_size = hw_cursor_u16(&cursor);
    const uint8_t *inside = hw_cursor_bytes(&cursor, descriptors_size);
    if (!inside)
        return NULL;
    // In an allocation of their own, so that a read past their end is seen.
    HW_AUTO(free) void *descriptors = HW_NEED(malloc(descriptors_size));
    memcpy(descriptors, inside, descriptors_size);

    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    open_subject(&job, "subject");
    replace_section(&job, ".pseudo_probe_desc", descriptors, descriptors_size);
    replace_section(&job, ".pseudo_probe", data + cursor.offset, hw_cursor_left(&cursor));
    HW_AUTO(hw_probes_close) struct hw_probes *probes = NULL;
    HW_TRY(hw_probes_open(job.binary, &probes));
    HW_TRY(hw_job_read(&job, "subject.preagg"));
    HW_TRY(hw_job_attribute(&job));
    return write_as(&job, HW_FORMAT_YAML, size % 2 ? HW_PROBES_LLVM22 : HW_PROBES_BITMASK);
}
