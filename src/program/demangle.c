// libiberty does the work, through its interfaces that allocate nothing and keep no state.
#include "program/demangle.h"

#include <libiberty/demangle.h>

// libiberty's stack grows with the name. Its own limit, 1024, turns away real template instances.
enum { MAX_MANGLED = 4096 };

const char *hw_find_rust_hash(const char *name)
{
    for (const char *at = name; (at = strchr(at, 'h')); at++)
        if (at - name >= 2 && at[-1] == '7' && at[-2] == '1' &&
            strspn(at + 1, "0123456789abcdef") == 16 && at[17] == 'E')
            return at - 2;
    return NULL;
}

static void put_piece(const char *text, size_t size, void *buf)
{
    hw_buf_put(buf, text, size);
}

static bool put_demangled(struct hw_buf *buf, const char *mangled, bool may_be_rust,
                          enum hw_demangle_style style)
{
    // Rust goes first, because its old names are also valid C++.
    size_t start = buf->size;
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
    const char *hash = hw_find_rust_hash(name); // dots before it belong to the mangling
    size_t size = hash ? (size_t)(hash - name) : 0;
    size += strcspn(name + size, "./@");
    if (size <= MAX_MANGLED && (hw_starts_with(name, "_Z") || hw_starts_with(name, "_R"))) {
        char mangled[MAX_MANGLED + 1];
        memcpy(mangled, name, size);
        mangled[size] = '\0';
        if (put_demangled(buf, mangled, hash || name[1] == 'R', style))
            name += size;
    }
    hw_buf_puts(buf, name);
}
