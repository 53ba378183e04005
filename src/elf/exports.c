#include "elf/exports.h"

#include "base/sort.h"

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

hw_error *hw_exports_read(const struct hw_elf *elf, uint32_t table, hw_export_vec *exports)
{
    struct hw_symtab symbols;
    HW_TRY(hw_elf_symtab(elf, table, &symbols));
    HW_EACH_OF (symbol, symbols.entries, symbols.count) {
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        const char *name = hw_symtab_name(&symbols, symbol);
        if (symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC) && *name)
            HW_TRY(hw_vec_push(exports, {symbol->st_value, name, symbol->st_size}));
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
