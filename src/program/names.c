#include "program/names.h"

#include "base/text.h"
#include "program/internal.h"

// One name of a function. Those that agree up to their first slash are chained.
struct hw_name_link {
    uint32_t func, symbol, next;
};

static void put_base_name(struct hw_buf *buf, const struct hw_symbol *symbol)
{
    if (hw_starts_with(symbol->name, ".L"))
        hw_buf_puts(buf, "PG");
    hw_buf_puts(buf, symbol->name);
}

void hw_put_symbol_name(struct hw_buf *buf, const struct hw_symbol *symbol)
{
    if (symbol->name[0] == '\0') {
        hw_buf_printf(buf, "ANONYMOUS.%" PRIu32, HW_MAX(symbol->ordinal, 1) - 1);
        return;
    }
    put_base_name(buf, symbol);
    if (symbol->is_local) {
        hw_buf_putc(buf, '/');
        hw_buf_decimal(buf, symbol->ordinal);
    }
}

static const char *file_of(const struct hw_binary *binary, const struct hw_symbol *symbol)
{
    const char *name = "";
    if (symbol->file)
        hw_symtab_entry(binary, symbol->file, &name);
    return name;
}

// Appends `name/file/M`, where M counts the namesakes from files of that name.
static void put_name_with_file(struct hw_buf *buf, const struct hw_binary *binary,
                               const struct hw_symbol *symbol)
{
    const char *file = file_of(binary, symbol);
    uint32_t ordinal = 1;
    for (uint32_t i = symbol->namesake; i != HW_NONE; i = binary->symbols.at[i].namesake)
        ordinal += strcmp(file_of(binary, &binary->symbols.at[i]), file) == 0;
    put_base_name(buf, symbol);
    hw_buf_printf(buf, "/%s/%" PRIu32, file, ordinal);
}

// The first of a function's symbols that has a file, or NULL.
static const struct hw_symbol *symbol_with_file(const struct hw_binary *binary,
                                                const struct hw_func *func)
{
    HW_EACH_NAME (symbol, binary, func)
        if (symbol->file)
            return symbol;
    return NULL;
}

void hw_put_func_name(struct hw_buf *buf, const struct hw_binary *binary, uint32_t func)
{
    const struct hw_func *named = &binary->funcs.at[func];
    const struct hw_symbol *with_file =
        binary->is_rewritten ? symbol_with_file(binary, named) : NULL;
    if (with_file) {
        put_name_with_file(buf, binary, with_file);
    } else if (named->symbol != HW_NONE) {
        hw_put_symbol_name(buf, &binary->symbols.at[named->symbol]);
    } else if (named->kind == HW_FUNC_UNNAMED) {
        hw_buf_puts(buf, HW_UNNAMED_PREFIX);
        hw_buf_hex(buf, named->address);
    } else {
        hw_buf_puts(buf, named->name);
    }
}

static uint64_t chain_key(const char *name)
{
    if (hw_starts_with(name, "PG.L"))
        name += 2;
    return hw_hash(name,
                   hw_starts_with(name, "ANONYMOUS.") ? 0 : (size_t)(strchrnul(name, '/') - name));
}

static const char *name_of(const struct hw_binary *binary, const struct hw_name_link *link)
{
    return link->symbol == HW_NONE ? binary->funcs.at[link->func].name
                                   : binary->symbols.at[link->symbol].name;
}

static hw_error *list_names(struct hw_name_index *index)
{
    const struct hw_binary *binary = index->binary;
    HW_TRY(hw_vec_reserve(&index->links, binary->funcs.count));
    for (uint32_t id = (uint32_t)binary->funcs.count; id-- > 0;) { // so that chains ascend
        const struct hw_func *func = &binary->funcs.at[id];
        if (func->symbol == HW_NONE && func->kind != HW_FUNC_UNNAMED)
            HW_TRY(hw_vec_push(&index->links, {id, HW_NONE}));
        HW_EACH_NAME (symbol, binary, func)
            HW_TRY(hw_vec_push(&index->links, {id, (uint32_t)(symbol - binary->symbols.at)}));
    }
    return NULL;
}

// Each name and each slot of the map is a cache miss, so both are asked for well ahead.
hw_error *hw_name_index_build(const struct hw_binary *binary, struct hw_name_index *index)
{
    enum { AHEAD = 12 };
    *index = (struct hw_name_index){.binary = binary};
    HW_TRY(list_names(index));
    struct hw_name_link *links = index->links.at;
    size_t count = index->links.count;
    HW_AUTO(free) uint64_t *keys = HW_NEED(calloc(count + AHEAD, sizeof *keys));
    for (size_t i = 0; i < count; i++) {
        hw_prefetch(name_of(binary, &links[HW_MIN(i + AHEAD, count - 1)]), 128);
        keys[i] = chain_key(name_of(binary, &links[i]));
    }
    HW_TRY(hw_map_reserve(&index->by_hash, count));
    for (uint32_t i = 0; i < count; i++) {
        hw_map_prefetch(&index->by_hash, keys[i + AHEAD]);
        links[i].next = hw_map_get(&index->by_hash, keys[i]);
        HW_TRY(hw_map_set(&index->by_hash, keys[i], i));
    }
    return NULL;
}

static bool is_named(const struct hw_binary *binary, const struct hw_name_link *link,
                     const char *name, struct hw_buf *scratch)
{
    if (link->symbol == HW_NONE)
        return strcmp(binary->funcs.at[link->func].name, name) == 0;
    const struct hw_symbol *symbol = &binary->symbols.at[link->symbol];
    scratch->size = 0;
    hw_put_symbol_name(scratch, symbol);
    if (strcmp(hw_buf_text(scratch), name) == 0)
        return true;
    if (!symbol->file || !strstr(name, file_of(binary, symbol)))
        return false;
    scratch->size = 0;
    put_name_with_file(scratch, binary, symbol);
    return strcmp(hw_buf_text(scratch), name) == 0;
}

static uint32_t find_unnamed(const struct hw_binary *binary, const char *hex)
{
    uint64_t address;
    if (!hw_parse_hex((struct hw_string){hex, strlen(hex)}, &address))
        return HW_NONE;
    uint32_t func = hw_func_at(binary, address);
    return func != HW_NONE && binary->funcs.at[func].address == address ? func : HW_NONE;
}

uint32_t hw_name_index_find(const struct hw_name_index *index, const char *name)
{
    HW_SCOPED(hw_buf_free) struct hw_buf scratch = {0}, bare = {0};
    const char *alias_count =
        strstr(name, "(*"); // llvm-bolt writes `f(*2)` for a function with two names
    if (alias_count && alias_count[2] >= '0' && alias_count[2] <= '9') {
        hw_buf_put(&bare, name, (size_t)(alias_count - name));
        name = hw_buf_text(&bare);
    }

    for (uint32_t i = hw_map_get(&index->by_hash, chain_key(name)); i != HW_NONE;
         i = index->links.at[i].next)
        if (is_named(index->binary, &index->links.at[i], name, &scratch))
            return index->links.at[i].func;
    // Only now, because `hotweld optimize` gives such a name to the function's copy as a symbol.
    return hw_starts_with(name, HW_UNNAMED_PREFIX)
               ? find_unnamed(index->binary, name + strlen(HW_UNNAMED_PREFIX))
               : HW_NONE;
}

void hw_name_index_free(struct hw_name_index *index)
{
    hw_map_free(&index->by_hash);
    hw_vec_free(&index->links);
}
