// perf.data, both as a file that can be read at any offset and as a stream.
#include "fuzz.h"

#include <sys/mman.h>

static hw_error *read_as_file(struct hw_job *job, const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    if (pwrite(fd, data, size, 0) < 0)
        must(hw_fail_errno("cannot copy the input"));
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_from_fd("input", fd, &input));
    return hw_job_read_input(job, input);
}

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    HW_SCOPED(hw_job_close) struct hw_job job = {0};
    open_subject(&job, "subject");
    hw_error_free(read_memory(&job, data, size));
    HW_TRY(read_as_file(&job, data, size));
    return hw_job_attribute(&job);
}
