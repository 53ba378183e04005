// libiberty does the work, through its interfaces that allocate nothing and keep no state.
#include "binary/demangle.h"

#include <libiberty/demangle.h>

// libiberty's stack grows with the name. Its own limit, 1024, turns away real template instances.
enum { MAX_MANGLED = 4096 };

// Where the mangling ends. The old Rust scheme has dots of its own, and ends in a hash.
static size_t mangled_size(const char *name)
{
    for (const char *hash = name; (hash = strstr(hash, "17h")); hash++)
        if (strspn(hash + 3, "0123456789abcdef") == 16 && hash[19] == 'E')
            return (size_t)(hash - name) + strcspn(hash, "./@");
    return strcspn(name, "./@");
}

static void put_piece(const char *text, size_t size, void *buf)
{
    hw_buf_put(buf, text, size);
}

static bool put_demangled(struct hw_buf *buf, const char *mangled, enum hw_demangle_style style)
{
    // Rust goes first, because its old names are also valid C++.
    size_t start = buf->size;
    bool may_be_rust = mangled[1] == 'R' || strstr(mangled, "17h");
    if (may_be_rust && rust_demangle_callback(mangled, DMGL_NO_OPTS, put_piece, buf))
        return true;
    buf->size = start;

    int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT | (style == HW_DEMANGLE_FULL ? DMGL_PARAMS : 0);
    if (cplus_demangle_v3_callback(mangled, options, put_piece, buf))
        return true;
    buf->size = start;
    return false;
}

void hw_demangle(struct hw_buf *buf, const char *name, enum hw_demangle_style style)
{
    size_t size = mangled_size(name);
    if (size <= MAX_MANGLED && (hw_starts_with(name, "_Z") || hw_starts_with(name, "_R"))) {
        char mangled[MAX_MANGLED + 1];
        memcpy(mangled, name, size);
        mangled[size] = '\0';
        if (put_demangled(buf, mangled, style))
            name += size;
    }
    hw_buf_puts(buf, name);
}
