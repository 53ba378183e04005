#include "program/exports.h"

#include "base/cursor.h"
#include "base/sort.h"

static hw_error *read_table(const struct hw_section *table, const struct hw_section *strings,
                            hw_export_vec *exports)
{
    struct hw_cursor entries = hw_cursor_over(table->data, table->size);
    for (const uint8_t *entry; (entry = hw_cursor_bytes(&entries, sizeof(Elf64_Sym)));) {
        Elf64_Sym symbol;
        memcpy(&symbol, entry, sizeof symbol);
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if (symbol.st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC))
            continue;
        struct hw_cursor text = hw_cursor_over(strings->data, strings->size);
        hw_cursor_seek(&text, symbol.st_name);
        const char *name = hw_cursor_string(&text);
        if (*name)
            HW_TRY(hw_vec_push(exports, {symbol.st_value, name}));
    }
    return NULL;
}

static void drop_aliases(hw_export_vec *exports)
{
    size_t kept = 0;
    HW_EACH (export, exports) {
        struct hw_export *last = kept ? &exports->at[kept - 1] : NULL;
        if (!last || last->address != export->address)
            exports->at[kept++] = *export;
        else if (strspn(export->name, "_") < strspn(last->name, "_"))
            *last = *export;
    }
    exports->count = kept;
}

hw_error *hw_exports_read(const struct hw_binary *binary, hw_export_vec *exports)
{
    HW_EACH (section, &binary->sections) {
        const Elf64_Shdr *header = section->header;
        if (header->sh_type == SHT_DYNSYM && header->sh_link < binary->sections.count)
            HW_TRY(read_table(section, &binary->sections.at[header->sh_link], exports));
    }
    HW_TRY(hw_sort_by(exports, address));
    drop_aliases(exports);
    return NULL;
}

const char *hw_export_at(const hw_export_vec *exports, uint64_t address)
{
    size_t rank = hw_rank(exports->at, exports->count, address, address);
    return rank && exports->at[rank - 1].address == address ? exports->at[rank - 1].name : NULL;
}
