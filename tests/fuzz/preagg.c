// Pre-aggregated traces, and their attribution.
#include "trace/preagg.h"
#include "fuzz.h"

static hw_error *rewrite(const void *data, size_t size, struct hw_buf *text)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_SCOPED(hw_traces_free) struct hw_traces traces = {0};
    struct hw_build_id id = {0};
    HW_TRY(hw_input_from_memory("input", data, size, &input));
    HW_TRY(hw_preagg_read(input, &id, &traces));
    HW_TRY(hw_traces_sort(&traces));
    hw_preagg_write(&traces, &id, text);
    return NULL;
}

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    HW_SCOPED(hw_buf_free) struct hw_buf once = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf twice = {0};
    HW_TRY(rewrite(data, size, &once));
    must(rewrite(once.data, once.size, &twice));

    HW_SCOPED(close_subject) struct subject subject = {0};
    open_subject(&subject, "subject");
    subject.target.options.attribute.impute_fall_through = size % 2;
    HW_TRY(read_memory(&subject, data, size));
    return convert(&subject);
}
