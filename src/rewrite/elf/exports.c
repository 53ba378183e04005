// A moved function has two places, and its entry in .dynsym names the one that pointers lead to. So
// that dladdr() names the other too, that gets a second entry which no look-up by name can find:
// it ends the last chain of .gnu.hash, under a hash that is not its name's. dladdr() walks all
// chains, whatever their hashes.
//
// The tables cannot grow where they are, so the loader is led to longer copies. The second entries
// lie past the end of the section .dynsym, where linkers do not look.
#include "rewrite/elf/tables.h"

#define SECOND_ENTRIES ".hotweld.exports"

enum { ENDS_CHAIN = 1 };

// The function that an entry exports, if that has moved.
static const struct hw_copy *exported_copy(const struct hw_address_map *map, const Elf64_Sym *entry)
{
    const struct hw_copy *copy = ELF64_ST_TYPE(entry->st_info) == STT_FUNC &&
                                         ELF64_ST_BIND(entry->st_info) != STB_LOCAL &&
                                         entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS
                                     ? hw_copy_of(map, entry->st_value)
                                     : NULL;
    return copy && copy->original.address == entry->st_value ? copy : NULL;
}

static const struct hw_section *loaded_of_type(const struct hw_elf *input, uint32_t type)
{
    const struct hw_section *section = hw_elf_section_of_type(input, type);
    return section && section->data && section->header->sh_flags & SHF_ALLOC ? section : NULL;
}

// Whether the last word of the table ends a chain, and is that of the last symbol.
static bool ends_with_last_symbol(const struct hw_section *hash, size_t symbol_count)
{
    struct hw_cursor table = hw_cursor_over(hash->data, hash->size);
    uint64_t buckets = hw_cursor_u32(&table), first = hw_cursor_u32(&table);
    uint64_t filter = hw_cursor_u32(&table);
    return first < symbol_count &&
           hash->size == 16 + 8 * filter + 4 * (buckets + symbol_count - first) &&
           hash->data[hash->size - 4] & ENDS_CHAIN;
}

static void put_hashes(struct hw_image *image, const struct hw_section *hash, size_t more)
{
    hw_image_set_dynamic(image, DT_GNU_HASH, hw_image_next_address(image));
    hw_buf_put(&image->file, hash->data, hash->size - 4);
    hw_buf_integer(&image->file, hw_load32(hash->data + hash->size - 4) - ENDS_CHAIN, 4);
    hw_buf_fill(&image->file, 0, 4 * (more - 1));
    hw_buf_integer(&image->file, ENDS_CHAIN, 4);
}

static void put_versions(struct hw_image *image, size_t more)
{
    const struct hw_section *versions = loaded_of_type(image->input, SHT_GNU_versym);
    if (!versions)
        return;
    hw_image_set_dynamic(image, DT_VERSYM, hw_image_next_address(image));
    hw_buf_put(&image->file, versions->data, versions->size);
    hw_buf_fill(&image->file, 0, more * sizeof(Elf64_Versym));
}

// The new section takes the place of the old one for all that link to it.
static hw_error *move_section(struct hw_image *image, const struct hw_section *old)
{
    uint64_t start = hw_image_align(image, 8);
    hw_image_set_dynamic(image, DT_SYMTAB, start);
    hw_buf_fill(&image->file, 0, old->size);
    HW_TRY(hw_image_add_loaded(image, old->name, 0, start, 8));
    struct hw_out_section *retired = hw_image_section(image, old->name);
    struct hw_out_section *moved = hw_vec_last(&image->sections);
    Elf64_Shdr header = retired->header;
    header.sh_addr = start;
    header.sh_offset = moved->header.sh_offset;
    *moved = (struct hw_out_section){old->name, header, .input = retired->input};
    retired->input = retired->header.sh_link = retired->header.sh_info = 0;
    hw_image_retire(image, old->name, ".hotweld.old_dynsym");
    return NULL;
}

hw_error *hw_reserve_exports(struct hw_image *image, const struct hw_address_map *map)
{
    const struct hw_section *dynsym = loaded_of_type(image->input, SHT_DYNSYM);
    const struct hw_section *hash = loaded_of_type(image->input, SHT_GNU_HASH);
    struct hw_symtab symbols;
    HW_TRY(hw_elf_symtab(image->input, SHT_DYNSYM, &symbols));
    size_t more = 0;
    HW_EACH_OF (entry, symbols.entries, symbols.count)
        more += exported_copy(map, entry) != NULL;
    if (!more || !dynsym || !hash || !ends_with_last_symbol(hash, symbols.count))
        return NULL;
    HW_TRY(move_section(image, dynsym));
    uint64_t start = hw_image_next_address(image);
    hw_buf_fill(&image->file, 0, more * sizeof(Elf64_Sym));
    put_hashes(image, hash, more);
    put_versions(image, more);
    HW_TRY(hw_buf_check(&image->file));
    return hw_image_add_loaded(image, SECOND_ENTRIES, 0, start, 8);
}

void hw_fill_exports(struct hw_image *image, const struct hw_address_map *map,
                     const struct hw_symtab *old, const void *updated, uint16_t hot_section)
{
    const struct hw_out_section *section = hw_image_section(image, SECOND_ENTRIES);
    if (!section)
        return;
    char *next = image->file.data + section->header.sh_offset;
    memcpy(next - old->count * sizeof(Elf64_Sym), updated, old->count * sizeof(Elf64_Sym));
    HW_EACH_OF (entry, old->entries, old->count) {
        const struct hw_copy *copy = exported_copy(map, entry);
        Elf64_Sym second = *entry;
        if (!copy)
            continue;
        if (!copy->takes_address)
            second = (Elf64_Sym){entry->st_name, entry->st_info, entry->st_other,
                                 hot_section,    copy->address,  copy->size};
        memcpy(next, &second, sizeof second);
        next += sizeof second;
    }
}
