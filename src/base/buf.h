// Bytes or text being put together in memory. A zeroed buffer is empty. When memory runs out, the
// buffer drops what follows and remembers it, so a writer checks once, with hw_buf_check().
#pragma once

#include "base/error.h"

struct hw_buf {
    char *data;
    size_t size, capacity;
    bool failed;
    struct hw_output *drain; // see hw_output_open_text()
};

bool hw_buf_grow(struct hw_buf *buf, size_t extra);

// Space for `extra` bytes at the end, or NULL. The caller adds what it has used to `size`.
static inline char *hw_buf_room(struct hw_buf *buf, size_t extra)
{
    return extra < buf->capacity - buf->size || hw_buf_grow(buf, extra) ? buf->data + buf->size
                                                                        : NULL;
}

static inline void hw_buf_put(struct hw_buf *buf, const void *data, size_t size)
{
    char *room = hw_buf_room(buf, size);
    if (room && size) {
        memcpy(room, data, size);
        buf->size += size;
    }
}

static inline void hw_buf_puts(struct hw_buf *buf, const char *text)
{
    hw_buf_put(buf, text, strlen(text));
}

static inline void hw_buf_putc(struct hw_buf *buf, char c)
{
    hw_buf_put(buf, &c, 1);
}

void hw_buf_fill(struct hw_buf *buf, char c, size_t count);
HW_PRINTF(2) void hw_buf_printf(struct hw_buf *buf, const char *format, ...);

// Numbers as text, without a prefix, and several times faster than printf.
void hw_buf_decimal(struct hw_buf *buf, uint64_t value);
void hw_buf_hex(struct hw_buf *buf, uint64_t value);
void hw_buf_upper_hex(struct hw_buf *buf, uint64_t value);

// Numbers as bytes. `size` is that of the little-endian integer, at most 8.
void hw_buf_integer(struct hw_buf *buf, uint64_t value, size_t size);
void hw_buf_uleb(struct hw_buf *buf, uint64_t value);
void hw_buf_sleb(struct hw_buf *buf, int64_t value);

// The contents as a C string, good until the next change; "" if the buffer has failed.
const char *hw_buf_text(struct hw_buf *buf);

static inline hw_error *hw_buf_check(const struct hw_buf *buf)
{
    return buf->failed ? hw_out_of_memory() : NULL;
}

void hw_buf_free(struct hw_buf *buf);
