// An ELF file's headers, checked once so that every section and table can then be read freely.
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "elf/build_id.h"

#include <elf.h>
#include <sys/types.h>

struct hw_section {
    const char *name;
    const Elf64_Shdr *header;
    uint64_t address, size;
    const uint8_t *data; // NULL if the file holds no contents for it
};

// The addresses of a section.
struct hw_extent {
    uint64_t address;
    const struct hw_section *section;
};

struct hw_relocs {
    const Elf64_Rela *at;
    size_t count;
};

struct hw_elf {
    const char *path;
    const uint8_t *image;
    size_t size;
    mode_t mode;
    bool is_mapped;
    bool may_be_object; // the caller may set this before it opens the file

    const Elf64_Ehdr *header;
    const struct hw_arch *arch;
    const Elf64_Phdr *segments;
    struct hw_section *sections;
    size_t segment_count, section_count;
    HW_VEC(struct hw_extent) extents; // of the allocated sections, in address order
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
// Gives back the memory of these bytes if they are in the mapped file. They can still be read.
void hw_elf_let_go(const struct hw_elf *elf, const void *bytes, size_t size);

// Each of these gives the first such section, or NULL. Only allocated sections have addresses.
const struct hw_section *hw_elf_section_named(const struct hw_elf *elf, const char *name);
const struct hw_section *hw_elf_section_at(const struct hw_elf *elf, uint64_t address);
const struct hw_section *hw_elf_section_of_type(const struct hw_elf *elf, uint32_t type);

// The file's contents from `address` to the end of its section; of size 0 if there are none.
struct hw_code hw_elf_bytes(const struct hw_elf *elf, uint64_t address);

enum { HW_PT_GNU_SFRAME = 0x6474e554 }; // newer than some <elf.h>
enum { HW_DT_X86_64_PLT = 0x70000000 }; // from -z mark-plt; newer than some <elf.h>

// Whether .dynamic has that tag. `value` may be NULL.
bool hw_elf_dynamic(const struct hw_elf *elf, int64_t tag, uint64_t *value);
// The value of a 32-bit property under PT_GNU_PROPERTY; 0 if there is none.
uint32_t hw_elf_property(const struct hw_elf *elf, uint32_t type);
// Whether the file could be another's PT_INTERP: it has an entry point, and needs nothing itself.
bool hw_elf_is_dynamic_linker(const struct hw_elf *elf);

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

// What an ELF file says of itself, read without opening it as a binary.
struct hw_identity {
    struct hw_build_id build_id;
    bool has_code; // a separate debug file has none
    bool has_symbols;
};
hw_error *hw_identify(const char *path, struct hw_identity *identity);
// The same for a path that may lead to anything. All zeros, unless that is a regular ELF file.
struct hw_identity hw_identity_on_disk(const char *path);
