// A moved function's symbols go to its copy, and the original becomes `NAME.org.0`, as in BOLT.
// In .dynsym a symbol is the function's identity, so there it moves only with all other references.
#include "program/bat.h"
#include "program/names.h"
#include "rewrite/elf/symbol_table.h"
#include "rewrite/elf/tables.h"

struct symbol_writer {
    const struct hw_address_map *map;
    struct hw_image *image;
    const uint16_t *index_of;
    uint16_t hot_section;
    struct hw_symbol_table table;
    struct hw_strings made_up; // the names that .symtab of the input did not have
};

static void symbol_writer_free(struct symbol_writer *writer)
{
    hw_symbol_table_free(&writer->table);
    hw_strings_free(&writer->made_up);
}

static bool is_in_section(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE;
}

// The moved function that `symbol` names, or NULL.
static const struct hw_copy *copy_named(const struct hw_address_map *map, const Elf64_Sym *symbol)
{
    uint8_t type = ELF64_ST_TYPE(symbol->st_info);
    bool is_code = is_in_section(symbol) && type != STT_SECTION && type != STT_TLS;
    const struct hw_copy *copy = is_code ? hw_copy_of(map, symbol->st_value) : NULL;
    return copy && copy->original.address == symbol->st_value ? copy : NULL;
}

static Elf64_Sym at_copy(const struct symbol_writer *writer, Elf64_Sym symbol,
                         const struct hw_copy *copy)
{
    symbol.st_shndx = writer->hot_section;
    symbol.st_value = copy->address;
    symbol.st_size = copy->size;
    return symbol;
}

// Follows a symbol's section to its new index, which is 0 if the section is gone.
static Elf64_Sym renumbered(const struct symbol_writer *writer, Elf64_Sym symbol)
{
    if (is_in_section(&symbol) && symbol.st_shndx < writer->image->input->section_count)
        symbol.st_shndx = writer->index_of[symbol.st_shndx];
    return symbol;
}

static void put_original(struct symbol_writer *writer, const struct hw_copy *copy, const char *name)
{
    uint16_t section = writer->index_of[writer->map->binary->funcs.at[copy->func].section];
    Elf64_Sym symbol = {0,
                        ELF64_ST_INFO(STB_LOCAL, STT_FUNC),
                        0,
                        section,
                        copy->original.address,
                        copy->original.size};
    hw_symbol_table_put(&writer->table, symbol, name, HW_ORIGINAL_SUFFIX);
}

// $x and $d say that code or data starts at their place.
static bool is_marker(const struct hw_binary *binary, const char *name)
{
    return binary->arch->has_islands && name[0] == '$' && (name[1] == 'x' || name[1] == 'd') &&
           (name[2] == '\0' || name[2] == '.');
}

static void put_markers(struct symbol_writer *writer)
{
    Elf64_Sym marker = {.st_shndx = writer->hot_section, writer->image->code_address};
    hw_symbol_table_put(&writer->table, marker, "$x", "");
    marker.st_value += writer->map->tables_offset;
    if (writer->map->tables_offset)
        hw_symbol_table_put(&writer->table, marker, "$d", "");
}

// Symbols from a separate debug file come along too, but their section numbers are that file's.
static void put_static_symbols(struct symbol_writer *writer)
{
    const struct hw_binary *binary = writer->map->binary;
    bool is_own = hw_elf_section_of_type(writer->image->input, SHT_SYMTAB);
    const char *name;
    const Elf64_Sym *entry;
    for (uint32_t i = 1; (entry = hw_symtab_entry(binary, i, &name)); i++) {
        Elf64_Sym symbol = *entry;
        if (!is_own && is_in_section(entry)) {
            const struct hw_section *section = hw_section_at(binary, entry->st_value);
            if (!section || ELF64_ST_TYPE(entry->st_info) == STT_TLS)
                continue;
            symbol.st_shndx = (uint16_t)(section - binary->sections.at);
        }
        const struct hw_copy *copy =
            is_marker(binary, name) ? NULL : copy_named(writer->map, entry);
        symbol = copy ? at_copy(writer, symbol, copy) : renumbered(writer, symbol);
        if (is_in_section(&symbol) == is_in_section(entry))
            hw_symbol_table_put(&writer->table, symbol, name, "");
        uint32_t first = copy ? binary->funcs.at[copy->func].symbol : HW_NONE;
        if (first != HW_NONE && binary->symbols.at[first].index == i)
            put_original(writer, copy, name);
    }
}

// Versions of a symbol share its name, and BOLT refuses two global symbols that do.
static hw_error *put_once(struct symbol_writer *writer, Elf64_Sym symbol, const char *name)
{
    size_t count = writer->made_up.items.count;
    HW_TRY(hw_strings_add(&writer->made_up, name, strlen(name), &(uint32_t){0}));
    const struct hw_copy *copy = copy_named(writer->map, &symbol);
    if (writer->made_up.items.count > count)
        hw_symbol_table_put(&writer->table,
                            copy ? at_copy(writer, symbol, copy) : renumbered(writer, symbol), name,
                            "");
    return NULL;
}

// A profile names a function that has no symbol after its address in the input. That name has to
// stay its first, if it moves or gains another.
static hw_error *put_profile_name(struct symbol_writer *writer, uint32_t id)
{
    const struct hw_address_map *map = writer->map;
    const struct hw_func *func = &map->binary->funcs.at[id];
    HW_SCOPED(hw_buf_free) struct hw_buf name = {0};
    hw_put_func_name(&name, map->binary, id);
    Elf64_Sym symbol = {
        0, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, func->section, func->address, func->size};
    const struct hw_copy *copy = copy_named(map, &symbol);
    if (copy)
        put_original(writer, copy, hw_buf_text(&name));
    HW_TRY(put_once(writer, symbol, hw_buf_text(&name)));
    return hw_buf_check(&name);
}

static hw_error *put_unnamed(struct symbol_writer *writer)
{
    HW_EACH (copy, &writer->map->copies)
        if (writer->map->binary->funcs.at[copy->func].kind == HW_FUNC_UNNAMED)
            HW_TRY(put_profile_name(writer, copy->func));
    return NULL;
}

// A stripped file has no other names than its exports, and gdb ignores .dynsym beside a .symtab.
static hw_error *put_export(struct symbol_writer *writer, const Elf64_Sym *entry, const char *name)
{
    const struct hw_binary *binary = writer->map->binary;
    uint32_t id = hw_func_at(binary, entry->st_value);
    if (id != HW_NONE && binary->funcs.at[id].kind == HW_FUNC_UNNAMED &&
        !copy_named(writer->map, entry) && binary->funcs.at[id].address == entry->st_value &&
        ELF64_ST_TYPE(entry->st_info) != STT_TLS)
        HW_TRY(put_profile_name(writer, id));
    return put_once(writer, *entry, name);
}

static hw_error *update_dynamic_symbols(struct symbol_writer *writer)
{
    const struct hw_address_map *map = writer->map;
    const struct hw_image *image = writer->image;
    struct hw_symtab dynsym;
    HW_TRY(hw_elf_symtab(image->input, SHT_DYNSYM, &dynsym));
    const struct hw_section *section = hw_elf_section_of_type(image->input, SHT_DYNSYM);
    if (!section || !(section->header->sh_flags & SHF_ALLOC))
        return NULL;
    uint8_t *table = hw_image_input(image, section->header->sh_offset);
    for (size_t i = 0; i < dynsym.count; i++) {
        const Elf64_Sym *entry = &dynsym.entries[i];
        const struct hw_copy *copy = copy_named(map, entry);
        Elf64_Sym symbol = copy && copy->takes_address ? at_copy(writer, *entry, copy)
                                                       : renumbered(writer, *entry);
        memcpy(table + i * sizeof symbol, &symbol, sizeof symbol);
        if (map->binary->symbols.count == 0 && is_in_section(entry))
            HW_TRY(put_export(writer, entry, hw_symtab_name(&dynsym, entry)));
    }
    hw_fill_exports(writer->image, map, &dynsym, table, writer->hot_section);
    return NULL;
}

// They are global, because the numbers in the names of local functions must not change.
static void put_guest_symbols(struct symbol_writer *writer, struct hw_guest guest)
{
    HW_EACH_OF (func, guest.binary->funcs.at, guest.binary->funcs.count)
        hw_symbol_table_put(&writer->table,
                            (Elf64_Sym){0, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_HIDDEN,
                                        writer->hot_section, func->address + guest.bias,
                                        func->size},
                            func->name, ".hotweld");
}

hw_error *hw_add_symbols(struct hw_image *image, const struct hw_address_map *map)
{
    uint16_t hot_section = (uint16_t)(hw_image_section(image, HW_HOT_SECTION) - image->sections.at);
    HW_SCOPED(symbol_writer_free)
    struct symbol_writer writer = {map, image, image->index_of.at, hot_section};
    put_static_symbols(&writer);
    if (map->binary->arch->has_islands)
        put_markers(&writer);
    HW_TRY(put_unnamed(&writer));
    HW_TRY(update_dynamic_symbols(&writer));
    if (map->guest.binary)
        put_guest_symbols(&writer, map->guest);
    return hw_symbol_table_finish(&writer.table, image);
}
