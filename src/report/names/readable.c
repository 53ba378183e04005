#include "report/names/readable.h"

#include "program/names.h"

// Whether the '<' that follows the first `size` bytes of a name opens template arguments. Rust's
// `<T as Trait>::f` and C++'s `operator<<` have others.
static bool opens_arguments(const char *name, size_t size)
{
    static const char keyword[] = "operator";
    size_t length = sizeof keyword - 1;
    if (size == 0 || name[size - 1] == '<')
        return false;
    return size < length || memcmp(name + size - length, keyword, length) != 0;
}

static size_t drop_template_arguments(char *name, size_t size)
{
    size_t kept = 0, depth = 0;
    for (size_t i = 0; i < size; i++) {
        char c = name[i];
        if (depth > 0)
            depth += (c == '<') - (c == '>');
        if (depth > 0)
            continue;
        depth = c == '<' && opens_arguments(name, kept);
        name[kept++] = c;
    }
    return kept;
}

// Clang gives static functions a number that is longer than most names.
static size_t drop_unique_number(char *name, size_t size)
{
    static const char marker[] = ".__uniq.";
    char *start = memmem(name, size, marker, sizeof marker - 1);
    if (!start)
        return size;
    const char *rest = start + sizeof marker - 1, *end = name + size;
    while (rest < end && *rest >= '0' && *rest <= '9')
        rest++;
    memmove(start, rest, (size_t)(end - rest));
    return size - (size_t)(rest - start);
}

static size_t drop_abi_tags(char *name, size_t size)
{
    static const char marker[] = "[abi:";
    for (char *start, *last; (start = memmem(name, size, marker, sizeof marker - 1)) &&
                             (last = memchr(start, ']', (size_t)(name + size - start)));) {
        memmove(start, last + 1, (size_t)(name + size - last - 1));
        size -= (size_t)(last + 1 - start);
    }
    return size;
}

void hw_put_readable_name(struct hw_buf *buf, const char *name, enum hw_demangle_style style)
{
    size_t start = buf->size;
    if (hw_starts_with(name, HW_UNNAMED_PREFIX))
        hw_buf_printf(buf, "sub_%s", name + strlen(HW_UNNAMED_PREFIX));
    else
        hw_demangle(buf, name, style);
    if (buf->size > start)
        buf->size = start + drop_unique_number(buf->data + start, buf->size - start);
}

void hw_put_short_name(struct hw_buf *buf, const char *name, size_t limit)
{
    size_t start = buf->size;
    hw_put_readable_name(buf, name, HW_DEMANGLE_NAME);
    if (buf->size == start)
        return;
    if (name[0] == '_') {
        buf->size = start + drop_template_arguments(buf->data + start, buf->size - start);
        buf->size = start + drop_abi_tags(buf->data + start, buf->size - start);
    }
    if (buf->size - start <= limit)
        return;
    buf->size = start + limit;
    while (buf->size > start && (buf->data[buf->size] & 0xc0) == 0x80) // within a UTF-8 sequence
        buf->size--;
    hw_buf_puts(buf, "...");
}
