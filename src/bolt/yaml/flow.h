// Writing YAML's bracketed style with LLVM's spacing: `[ { a: 1, b: [ 2, 3 ] }, {  } ]`.
#pragma once

#include "base/buf.h"

// Goes before each item of a list and each key of a mapping.
static inline void hw_flow_next(struct hw_buf *text)
{
    if (text->size && text->data[text->size - 1] != ' ')
        hw_buf_puts(text, ", ");
}

// `opening` ends in a space, such as "{ " or "ids: [ ".
static inline void hw_flow_open(struct hw_buf *text, const char *opening)
{
    hw_flow_next(text);
    hw_buf_puts(text, opening);
}

// `key` is such as "cnt: ", or empty for an item of a list.
static inline void hw_flow_number(struct hw_buf *text, const char *key, uint64_t value)
{
    hw_flow_open(text, key);
    hw_buf_decimal(text, value);
}

static inline void hw_flow_unless_zero(struct hw_buf *text, const char *key, uint64_t value)
{
    if (value)
        hw_flow_number(text, key, value);
}

static inline void hw_flow_hex(struct hw_buf *text, const char *key, uint64_t value)
{
    hw_flow_open(text, key);
    hw_buf_puts(text, "0x");
    hw_buf_upper_hex(text, value);
}
