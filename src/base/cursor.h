// A checked reader of binary data. A read past the end yields zeros and marks the cursor as failed
// for good, leaving it at the place of the fault. So a parser reads a whole record and checks once.
#pragma once

#include "base/util.h"

struct hw_cursor {
    const uint8_t *data;
    size_t offset, size;
    bool failed;
};

static inline struct hw_cursor hw_cursor_over(const void *data, size_t size)
{
    return (struct hw_cursor){.data = data, .size = data ? size : 0};
}

static inline size_t hw_cursor_left(const struct hw_cursor *cursor)
{
    return cursor->failed ? 0 : cursor->size - cursor->offset;
}

// The next `size` bytes, or NULL.
static inline const uint8_t *hw_cursor_bytes(struct hw_cursor *cursor, uint64_t size)
{
    if (cursor->failed || !cursor->data || size > cursor->size - cursor->offset) {
        cursor->failed = true;
        return NULL;
    }
    cursor->offset += size;
    return cursor->data + cursor->offset - size;
}

// A cursor for the next `size` bytes. Its offsets continue those of `cursor`.
static inline struct hw_cursor hw_cursor_take(struct hw_cursor *cursor, uint64_t size)
{
    size_t start = cursor->offset;
    hw_cursor_bytes(cursor, size);
    return (struct hw_cursor){cursor->data, start, cursor->offset, cursor->failed};
}

static inline void hw_cursor_seek(struct hw_cursor *cursor, uint64_t offset)
{
    if (cursor->failed || offset > cursor->size)
        cursor->failed = true;
    else
        cursor->offset = offset;
}

static inline uint8_t hw_cursor_u8(struct hw_cursor *cursor)
{
    const uint8_t *at = hw_cursor_bytes(cursor, 1);
    return at ? *at : 0;
}

static inline uint16_t hw_cursor_u16(struct hw_cursor *cursor)
{
    const uint8_t *at = hw_cursor_bytes(cursor, 2);
    return at ? hw_load16(at) : 0;
}

static inline uint32_t hw_cursor_u32(struct hw_cursor *cursor)
{
    const uint8_t *at = hw_cursor_bytes(cursor, 4);
    return at ? hw_load32(at) : 0;
}

static inline uint64_t hw_cursor_u64(struct hw_cursor *cursor)
{
    const uint8_t *at = hw_cursor_bytes(cursor, 8);
    return at ? hw_load64(at) : 0;
}

static inline uint64_t hw_cursor_leb128(struct hw_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = hw_cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte & 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7)
                                                          : value;
    }
    cursor->failed = true;
    return 0;
}

static inline uint64_t hw_cursor_uleb(struct hw_cursor *cursor)
{
    return hw_cursor_leb128(cursor, false);
}

static inline int64_t hw_cursor_sleb(struct hw_cursor *cursor)
{
    return (int64_t)hw_cursor_leb128(cursor, true);
}

// A NUL-terminated string; "" on failure.
static inline const char *hw_cursor_string(struct hw_cursor *cursor)
{
    size_t left = hw_cursor_left(cursor);
    size_t size = left ? strnlen((const char *)cursor->data + cursor->offset, left) : 0;
    const uint8_t *text = hw_cursor_bytes(cursor, size + 1);
    return text ? (const char *)text : "";
}
