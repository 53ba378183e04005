// What every fuzz target includes. A target runs in the folder that seeds.py fills, and hands what
// it has parsed on to the code that trusts the parser. An input may be refused, and nothing more.
#pragma once

#include "pipeline/steps/save.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static hw_error *fuzz(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    hw_error_free(fuzz(data, size));
    return 0;
}

static const struct hw_env one_thread = {.threads = 1};

// For a step that no input may cause to fail.
static inline void must(hw_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        abort();
    }
}

static inline void must_be_equal(const struct hw_buf *a, const struct hw_buf *b)
{
    assert(a->size == b->size && (a->size == 0 || memcmp(a->data, b->data, a->size) == 0));
}

struct subject {
    struct hw_target target;
    struct hw_inputs inputs;
    struct hw_feedback feedback;
};

static inline void close_subject(struct subject *subject)
{
    hw_feedback_free(&subject->feedback);
    hw_inputs_free(&subject->inputs);
    hw_target_close(&subject->target);
}

static inline hw_error *attribute(struct subject *subject)
{
    return hw_feedback_make(&subject->feedback, &subject->target, &subject->inputs);
}

// Opens a binary that takes profiles without asking whether they name the right build.
static inline void open_subject(struct subject *subject, const char *path)
{
    const struct hw_load_options options = {.perf.ignore_build_id = true};
    must(hw_target_open(&subject->target, path, &options, &one_thread));
}

static inline hw_error *read_memory(struct subject *subject, const void *data, size_t size)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_from_memory("input", data, size, &input));
    return hw_inputs_read_from(&subject->inputs, &subject->target, input);
}

// Makes a section of the subject's binary hold `data`, which it borrows.
static inline void replace_section(struct subject *subject, const char *name, const void *data,
                                   size_t size)
{
    struct hw_section *section =
        (struct hw_section *)hw_section_named(subject->target.binary, name);
    section->data = data;
    section->size = size;
}

static inline hw_error *parse(enum hw_format format, const void *data, size_t size,
                              struct hw_profile *profile)
{
    HW_AUTO(hw_input_close) struct hw_input *input = NULL;
    HW_TRY(hw_input_from_memory("input", data, size, &input));
    return (format == HW_FORMAT_YAML ? hw_yaml_read : hw_fdata_read)(input, profile);
}

// Whatever is written must be fit to read.
static inline hw_error *write_as(struct subject *subject, enum hw_format format,
                                 enum hw_probe_encoding encoding)
{
    const struct hw_write_options options = {format, {.with_probes = true}, encoding};
    HW_SCOPED(hw_buf_free) struct hw_buf text = {0};
    HW_SCOPED(hw_profile_free) struct hw_profile again = {0};
    HW_TRY(hw_feedback_write(&subject->feedback, &options, &text));
    must(parse(format, text.data, text.size, &again));
    return NULL;
}

static inline hw_error *convert(struct subject *subject)
{
    HW_TRY(attribute(subject));
    HW_TRY(hw_feedback_check_fresh(&subject->feedback));
    HW_TRY(write_as(subject, HW_FORMAT_FDATA, HW_PROBES_LLVM22));
    return write_as(subject, HW_FORMAT_YAML, HW_PROBES_LLVM22);
}
