// What the fdata and YAML targets share.
#pragma once

#include "fuzz.h"
#include "remap/remap.h"

static inline hw_error *rewrite(enum hw_format format, const void *data, size_t size,
                                struct hw_buf *text)
{
    HW_SCOPED(hw_profile_free) struct hw_profile profile = {0};
    HW_TRY(parse(format, data, size, &profile));
    if (format == HW_FORMAT_YAML)
        return hw_yaml_write(&profile, HW_PROBES_LLVM22, &(struct hw_env){.threads = 1}, text);
    return hw_fdata_write(&profile, &(struct hw_env){.threads = 1}, text);
}

static inline hw_error *merge_with_itself(const uint8_t *data, size_t size)
{
    HW_SCOPED(hw_merge_free) struct hw_merge merge = {.options.normalize = size % 4 == 0};
    for (int weight = 1; weight <= 2; weight++) {
        HW_AUTO(hw_input_close) struct hw_input *input = NULL;
        HW_TRY(hw_input_from_memory("input", data, size, &input));
        HW_TRY(hw_merge_add_input(&merge, input, weight));
    }
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_TRY(hw_merge_finish(&merge, &(struct hw_env){0}));
    return hw_merge_write(&merge, HW_PROBES_BITMASK, &(struct hw_env){.threads = 1}, &text);
}

static inline hw_error *remap(struct subject *subject)
{
    struct hw_remap_stats stats;
    HW_TRY(attribute(subject));
    HW_TRY(hw_feedback_refresh(&subject->feedback, &stats));
    return write_as(subject, HW_FORMAT_YAML, HW_PROBES_LLVM22);
}

static inline hw_error *fuzz_profile(enum hw_format format, const uint8_t *data, size_t size)
{
    HW_SCOPED(hw_buf_free) struct hw_buf once = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf twice = {0};
    HW_TRY(rewrite(format, data, size, &once));
    must(rewrite(format, once.data, once.size, &twice));
    must_be_equal(&once, &twice);
    hw_error_free(merge_with_itself(data, size));

    HW_SCOPED(close_subject) struct subject subject = {0};
    open_subject(&subject, "subject");
    HW_TRY(read_memory(&subject, data, size));
    bool is_named = subject.inputs.kind == HW_INPUT_FDATA || subject.inputs.kind == HW_INPUT_YAML;
    return is_named && size % 2 ? remap(&subject) : convert(&subject);
}
