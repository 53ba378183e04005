#include "rewrite/instrument/runtime/runtime.h"

#include <linux/errno.h>
#include <linux/mman.h>

char *text_room(struct text *text, size_t extra)
{
    if (text->failed)
        return NULL;
    if (extra >= text->capacity - text->size) {
        size_t capacity = 2 * (text->size + extra) + 1024;
        long data = text->data ? SYS(mremap, text->data, text->capacity, capacity, MREMAP_MAYMOVE)
                               : SYS(mmap, 0, capacity, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1);
        text->failed = data < 0;
        if (text->failed)
            return NULL;
        text->data = (char *)data;
        text->capacity = capacity;
    }
    return text->data + text->size;
}

void text_put(struct text *text, const char *bytes, size_t size)
{
    char *room = text_room(text, size);
    if (!room)
        return;
    size_t at = 0;
    for (; at + 8 <= size; at += 8)
        __builtin_memcpy(room + at, bytes + at, 8);
    for (; at < size; at++)
        room[at] = bytes[at];
    text->size += size;
}

void text_puts(struct text *text, const char *string)
{
    size_t size = 0;
    while (string[size])
        size++;
    text_put(text, string, size);
}

void text_number(struct text *text, uint64_t value, unsigned base)
{
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = "0123456789abcdef"[value % base];
    while (value /= base);
    text_put(text, digits + first, sizeof digits - first);
}

const char *text_string(struct text *text)
{
    char *end = text_room(text, 1);
    if (end)
        *end = '\0';
    return end ? text->data : "";
}

long text_write(const struct text *text, long fd)
{
    if (text->failed)
        return -ENOMEM;
    for (size_t done = 0; done < text->size;) {
        long written = SYS(write, fd, text->data + done, text->size - done);
        if (written <= 0)
            return written ?: -EIO;
        done += (size_t)written;
    }
    return 0;
}

void text_free(struct text *text)
{
    if (text->data)
        SYS(munmap, text->data, text->capacity);
}
