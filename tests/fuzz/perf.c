// perf.data, both as a file that can be read at any offset and as a stream.
#include "fuzz.h"

#include <sys/mman.h>

static hw_error *read_as_file(struct subject *subject, const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    if (pwrite(fd, data, size, 0) < 0)
        must(hw_fail_errno("cannot copy the input"));
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_from_fd("input", fd, &input));
    return hw_inputs_read_from(&subject->inputs, &subject->target, input);
}

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    HW_SCOPED(close_subject) struct subject subject = {0};
    open_subject(&subject, "subject");
    hw_error_free(read_memory(&subject, data, size));
    HW_TRY(read_as_file(&subject, data, size));
    return attribute(&subject);
}
