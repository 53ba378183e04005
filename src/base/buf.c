#include "base/buf.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

enum { MAX_LEB_SIZE = 10 };
enum { LARGE = 32 << 20 }; // the allocator maps such a buffer on its own

// The advice covers the whole mapping: one that is split can no longer grow without a copy.
static void ask_for_huge_pages(char *data)
{
    size_t into_page = (uintptr_t)data % (size_t)getpagesize();
    madvise(data - into_page, into_page + malloc_usable_size(data), MADV_HUGEPAGE);
}

bool hw_buf_grow(struct hw_buf *buf, size_t extra)
{
    size_t capacity = HW_MAX(buf->size + extra + 1, HW_MAX(2 * buf->capacity, 256));
    char *data = buf->failed || extra > SIZE_MAX / 4 ? NULL : realloc(buf->data, capacity);
    if (!data) {
        buf->failed = true;
        return false;
    }
    if (capacity >= LARGE)
        ask_for_huge_pages(data);
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

void hw_buf_fill(struct hw_buf *buf, char c, size_t count)
{
    char *room = hw_buf_room(buf, count);
    if (room) {
        memset(room, c, count);
        buf->size += count;
    }
}

void hw_buf_printf(struct hw_buf *buf, const char *format, ...)
{
    for (size_t wanted = 64; hw_buf_room(buf, wanted);) {
        size_t room = buf->capacity - buf->size;
        va_list args;
        va_start(args, format);
        wanted = (size_t)vsnprintf(buf->data + buf->size, room, format, args);
        va_end(args);
        if (wanted < room) {
            buf->size += wanted;
            return;
        }
    }
}

static inline void put_digits(struct hw_buf *buf, uint64_t value, unsigned base, const char *digits)
{
    size_t count = base == 16 ? 16 - (size_t)__builtin_clzll(value | 1) / 4 : 1;
    for (uint64_t rest = base == 16 ? 0 : value / base; rest; rest /= base)
        count++;
    char *room = hw_buf_room(buf, count);
    if (!room)
        return;
    buf->size += count;
    for (; count > 0; value /= base)
        room[--count] = digits[value % base];
}

void hw_buf_decimal(struct hw_buf *buf, uint64_t value)
{
    put_digits(buf, value, 10, "0123456789");
}

void hw_buf_hex(struct hw_buf *buf, uint64_t value)
{
    put_digits(buf, value, 16, "0123456789abcdef");
}

void hw_buf_upper_hex(struct hw_buf *buf, uint64_t value)
{
    put_digits(buf, value, 16, "0123456789ABCDEF");
}

void hw_buf_integer(struct hw_buf *buf, uint64_t value, size_t size)
{
    assert(size <= sizeof value);
    char *room = hw_buf_room(buf, sizeof value);
    if (room) {
        memcpy(room, &value, sizeof value);
        buf->size += size;
    }
}

void hw_buf_uleb(struct hw_buf *buf, uint64_t value)
{
    char *at = hw_buf_room(buf, MAX_LEB_SIZE);
    if (!at)
        return;
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    buf->size = (size_t)(at - buf->data);
}

void hw_buf_sleb(struct hw_buf *buf, int64_t value)
{
    for (; value < -0x40 || value >= 0x40; value >>= 7)
        hw_buf_putc(buf, (char)(value | 0x80));
    hw_buf_putc(buf, (char)(value & 0x7f));
}

const char *hw_buf_text(struct hw_buf *buf)
{
    char *end = hw_buf_room(buf, 0);
    if (!end || buf->failed)
        return "";
    *end = '\0';
    return buf->data;
}

void hw_buf_free(struct hw_buf *buf)
{
    free(buf->data);
    *buf = (struct hw_buf){0};
}
