// An ELF file's headers, checked once so that every section and table can then be read freely.
#pragma once

#include "program/binary.h"

struct hw_elf {
    const char *path;
    const uint8_t *image;
    size_t size;
    mode_t mode;
    bool is_mapped;

    const Elf64_Ehdr *header;
    const struct hw_arch *arch;
    const Elf64_Phdr *segments;
    struct hw_section *sections;
    size_t segment_count, section_count;
    struct hw_build_id build_id;
    size_t build_id_offset; // of its bytes in the file
    struct hw_arena arena;
};

struct hw_symtab {
    const Elf64_Sym *entries;
    size_t count;
    const char *names; // ends with a NUL
    size_t names_size;
};

// Both fill a zeroed `elf`, which borrows `path` and `image`.
hw_error *hw_elf_open(const char *path, struct hw_elf *elf);
hw_error *hw_elf_parse(const char *path, const void *image, size_t size, struct hw_elf *elf);
void hw_elf_close(struct hw_elf *elf);

// The first section of an SHT_ type, or NULL.
const struct hw_section *hw_elf_section_of_type(const struct hw_elf *elf, uint32_t type);

// Reads the table of type SHT_SYMTAB or SHT_DYNSYM, which is empty if the file has none.
hw_error *hw_elf_symtab(const struct hw_elf *elf, uint32_t type, struct hw_symtab *table);

// "" if the name lies outside the string table.
static inline const char *hw_symtab_name(const struct hw_symtab *table, const Elf64_Sym *entry)
{
    return entry->st_name < table->names_size ? table->names + entry->st_name : "";
}

// The entries of an SHT_RELA section.
static inline struct hw_relocs hw_section_relocs(const struct hw_section *section)
{
    return (struct hw_relocs){(const Elf64_Rela *)section->data,
                              section->size / sizeof(Elf64_Rela)};
}

static inline bool hw_section_is_code(const struct hw_section *section)
{
    const uint64_t code = SHF_ALLOC | SHF_EXECINSTR;
    return (section->header->sh_flags & code) == code && section->data;
}

bool hw_elf_has_code(const struct hw_elf *elf);
