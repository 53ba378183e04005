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

    HW_SCOPED(close_subject) struct subject subject = {0};
    open_subject(&subject, "subject");
    replace_section(&subject, ".pseudo_probe_desc", descriptors, descriptors_size);
    replace_section(&subject, ".pseudo_probe", data + cursor.offset, hw_cursor_left(&cursor));
    HW_AUTO(hw_probes_close) struct hw_probes *probes = NULL;
    HW_TRY(hw_probes_open(subject.target.binary, &probes));
    HW_TRY(hw_inputs_read(&subject.inputs, &subject.target, "subject.preagg"));
    HW_TRY(attribute(&subject));
    return write_as(&subject, HW_FORMAT_YAML, size % 2 ? HW_PROBES_LLVM22 : HW_PROBES_BITMASK);
}
