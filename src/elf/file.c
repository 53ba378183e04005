#include "elf/file.h"

#include "base/cursor.h"
#include "base/remedy.h"
#include "base/sort.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static const uint64_t KERNEL_ADDRESSES = (uint64_t)1 << 60;

static hw_error *damaged(const struct hw_elf *elf, const char *part, uint64_t offset)
{
    return hw_fail(HW_ERR_FORMAT,
                   "%s: %s at offset 0x%" PRIx64 " does not fit in the file's %zu bytes: the file "
                   "is cut short or damaged",
                   elf->path, part, offset, elf->size);
}

static hw_error *unsupported(const struct hw_elf *elf, const char *what)
{
    return hw_fail(HW_ERR_UNSUPPORTED,
                   "%s is %s; hotweld takes 64-bit little-endian Linux programs and shared objects "
                   "for x86-64 and AArch64",
                   elf->path, what);
}

static hw_error *not_elf(const struct hw_elf *elf)
{
    const char *hint = "it may be a profile";
    if (elf->size >= 2 && memcmp(elf->image, "#!", 2) == 0)
        hint = "it is a script; name the program that it runs";
    else if (elf->size == 0)
        hint = "it is empty";
    return hw_suggest(HW_REMEDY_PROFILE,
                      hw_fail(HW_ERR_FORMAT, "%s is not an ELF file: %s", elf->path, hint));
}

static hw_error *read_header(struct hw_elf *elf)
{
    if (elf->size < EI_NIDENT || memcmp(elf->image, ELFMAG, SELFMAG) != 0)
        return not_elf(elf);
    if (elf->image[EI_DATA] != ELFDATA2LSB)
        return unsupported(elf, "big-endian");
    if (elf->image[EI_CLASS] != ELFCLASS64)
        return unsupported(elf, "a 32-bit file");
    if (elf->size < sizeof *elf->header)
        return damaged(elf, "the ELF header", 0);
    const Elf64_Ehdr *header = elf->header = (const Elf64_Ehdr *)elf->image;
    if (header->e_machine != EM_X86_64 && header->e_machine != EM_AARCH64)
        return hw_error_within(unsupported(elf, "for another CPU"), "ELF machine %u",
                               header->e_machine);
    elf->arch = header->e_machine == EM_X86_64 ? &hw_arch_x86_64 : &hw_arch_aarch64;
    if (header->e_type == ET_REL)
        return elf->may_be_object
                   ? NULL
                   : unsupported(elf, "an object file or kernel module, not a linked program");
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return unsupported(elf, "a core dump or some other kind of ELF file");
    return NULL;
}

// Points `*table` at `count` items in the file, or at a copy of them if they are misaligned.
static hw_error *read_table(struct hw_elf *elf, const char *what, uint64_t offset, uint64_t count,
                            size_t item_size, const void **table)
{
    if (offset > elf->size || count > (elf->size - offset) / item_size)
        return damaged(elf, what, offset);
    *table = elf->image + offset;
    if (offset % 8)
        *table = HW_NEED(hw_arena_copy(&elf->arena, *table, count, item_size));
    return NULL;
}

static hw_error *read_segments(struct hw_elf *elf)
{
    const void *table;
    HW_TRY(read_table(elf, "the program header table", elf->header->e_phoff, elf->header->e_phnum,
                      sizeof(Elf64_Phdr), &table));
    elf->segments = table;
    elf->segment_count = elf->header->e_phnum;
    HW_EACH_OF (segment, elf->segments, elf->segment_count)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            segment->p_vaddr >= KERNEL_ADDRESSES)
            return unsupported(elf, "a kernel");
    return NULL;
}

static hw_error *read_section(struct hw_elf *elf, const Elf64_Shdr *header,
                              struct hw_section *section)
{
    *section = (struct hw_section){"", header, header->sh_addr, header->sh_size, NULL};
    if (header->sh_flags & SHF_ALLOC && (header->sh_addr | header->sh_size) >= KERNEL_ADDRESSES)
        return unsupported(elf, "a kernel, or damaged: a section lies outside user space");
    if (header->sh_type == SHT_NOBITS || header->sh_type == SHT_NULL)
        return NULL;
    if (header->sh_offset > elf->size || header->sh_size > elf->size - header->sh_offset)
        return damaged(elf, "a section", header->sh_offset);
    const void *data = elf->image + header->sh_offset;
    if (header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM ||
        header->sh_type == SHT_RELA)
        HW_TRY(read_table(elf, "a section", header->sh_offset, header->sh_size, 1, &data));
    section->data = data;
    return NULL;
}

static hw_error *read_strings(const struct hw_elf *elf, size_t index, const char **text,
                              size_t *size)
{
    const struct hw_section *section = index < elf->section_count ? &elf->sections[index] : NULL;
    if (!section || !section->data || section->size == 0 || section->data[section->size - 1])
        return hw_fail(HW_ERR_FORMAT, "%s: section %zu is not the string table that it should be",
                       elf->path, index);
    *text = (const char *)section->data;
    *size = section->size;
    return NULL;
}

static hw_error *read_sections(struct hw_elf *elf)
{
    const Elf64_Ehdr *header = elf->header;
    if (header->e_shnum == 0)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s has no section headers; use the file from before they were removed",
                       elf->path);
    const void *table;
    HW_TRY(read_table(elf, "the section header table", header->e_shoff, header->e_shnum,
                      sizeof(Elf64_Shdr), &table));
    elf->sections = HW_NEED(hw_arena_new(&elf->arena, struct hw_section, header->e_shnum));
    for (size_t i = 0; i < header->e_shnum; i++)
        HW_TRY(read_section(elf, (const Elf64_Shdr *)table + i, &elf->sections[i]));
    elf->section_count = header->e_shnum;

    const char *names = NULL;
    size_t names_size = 0;
    HW_TRY(read_strings(elf, header->e_shstrndx, &names, &names_size));
    HW_EACH_OF (section, elf->sections, elf->section_count)
        if (section->header->sh_name < names_size)
            section->name = names + section->header->sh_name;
    return NULL;
}

static hw_error *index_sections(struct hw_elf *elf)
{
    HW_EACH_OF (section, elf->sections, elf->section_count) {
        const Elf64_Shdr *header = section->header;
        bool is_tbss = header->sh_flags & SHF_TLS && !section->data; // overlaps what follows it
        if (header->sh_flags & SHF_ALLOC && section->size && !is_tbss)
            HW_TRY(hw_vec_push(&elf->extents, {section->address, section}));
    }
    return hw_sort_by(&elf->extents, address);
}

static void find_build_id(struct hw_elf *elf, const struct hw_section *notes)
{
    struct hw_build_id *id = &elf->build_id;
    struct hw_cursor cursor = hw_cursor_over(notes->data, notes->size);
    while (hw_cursor_left(&cursor)) {
        uint32_t name_size = hw_cursor_u32(&cursor), size = hw_cursor_u32(&cursor);
        uint32_t type = hw_cursor_u32(&cursor);
        const uint8_t *name = hw_cursor_bytes(&cursor, hw_align_up(name_size, 4));
        const uint8_t *bytes = hw_cursor_bytes(&cursor, size);
        if (bytes && type == NT_GNU_BUILD_ID && name_size == 4 && memcmp(name, "GNU", 4) == 0) {
            id->size = (uint8_t)HW_MIN(size, HW_MAX_BUILD_ID);
            memcpy(id->bytes, bytes, id->size);
            elf->build_id_offset = (size_t)(bytes - elf->image);
            return;
        }
        hw_cursor_bytes(&cursor, -size % 4);
    }
}

hw_error *hw_elf_parse(const char *path, const void *image, size_t size, struct hw_elf *elf)
{
    elf->path = path;
    elf->image = image;
    elf->size = size;
    HW_TRY(read_header(elf));
    HW_TRY(read_segments(elf));
    HW_TRY(read_sections(elf));
    HW_EACH_OF (section, elf->sections, elf->section_count)
        if (section->header->sh_type == SHT_NOTE && elf->build_id.size == 0)
            find_build_id(elf, section);
    return index_sections(elf);
}

hw_error *hw_elf_open(const char *path, struct hw_elf *elf)
{
    HW_SCOPED(hw_fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return hw_fail_errno("%s", path);
    if (!S_ISREG(status.st_mode))
        return hw_fail(HW_ERR_FORMAT, "%s is %s, not a program", path,
                       S_ISDIR(status.st_mode) ? "a directory" : "a pipe or device");
    size_t size = (size_t)status.st_size;
    void *image = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (image == MAP_FAILED)
        return hw_fail_errno("cannot map %s", path);
    elf->is_mapped = size > 0;
    elf->mode = status.st_mode;
    return hw_elf_parse(path, image, size, elf);
}

void hw_elf_let_go(const struct hw_elf *elf, const void *bytes, size_t size)
{
    size_t offset = (uintptr_t)bytes - (uintptr_t)elf->image, lead = offset % (size_t)getpagesize();
    if (elf->is_mapped && offset < elf->size)
        madvise((void *)(elf->image + offset - lead), lead + size, MADV_DONTNEED);
}

void hw_elf_close(struct hw_elf *elf)
{
    if (elf->is_mapped)
        munmap((void *)elf->image, elf->size);
    hw_vec_free(&elf->extents);
    hw_arena_free(&elf->arena);
    *elf = (struct hw_elf){0};
}

const struct hw_section *hw_elf_section_named(const struct hw_elf *elf, const char *name)
{
    HW_EACH_OF (section, elf->sections, elf->section_count)
        if (strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

const struct hw_section *hw_elf_section_at(const struct hw_elf *elf, uint64_t address)
{
    size_t rank = hw_rank(elf->extents.at, elf->extents.count, address, address);
    const struct hw_section *section = rank ? elf->extents.at[rank - 1].section : NULL;
    return section && address - section->address < section->size ? section : NULL;
}

struct hw_code hw_elf_bytes(const struct hw_elf *elf, uint64_t address)
{
    const struct hw_section *section = hw_elf_section_at(elf, address);
    if (!section || !section->data)
        return (struct hw_code){.address = address};
    uint64_t offset = address - section->address;
    return (struct hw_code){section->data + offset, address, section->size - offset};
}

const struct hw_section *hw_elf_section_of_type(const struct hw_elf *elf, uint32_t type)
{
    HW_EACH_OF (section, elf->sections, elf->section_count)
        if (section->header->sh_type == type)
            return section;
    return NULL;
}

bool hw_elf_dynamic(const struct hw_elf *elf, int64_t tag, uint64_t *value)
{
    const struct hw_section *dynamic = hw_elf_section_of_type(elf, SHT_DYNAMIC);
    for (size_t at = 0; dynamic && at + sizeof(Elf64_Dyn) <= dynamic->size;
         at += sizeof(Elf64_Dyn)) {
        int64_t found = (int64_t)hw_load64(dynamic->data + at);
        if (found == tag && value)
            *value = hw_load64(dynamic->data + at + offsetof(Elf64_Dyn, d_un));
        if (found == tag || found == DT_NULL)
            return found == tag;
    }
    return false;
}

uint32_t hw_elf_property(const struct hw_elf *elf, uint32_t type)
{
    HW_EACH_OF (segment, elf->segments, elf->segment_count) {
        struct hw_code note = {0};
        if (segment->p_type == PT_GNU_PROPERTY)
            note = hw_elf_bytes(elf, segment->p_vaddr);
        for (size_t at = sizeof(Elf64_Nhdr) + sizeof ELF_NOTE_GNU; at + 12 <= note.size;
             at += 8 + hw_align_up(hw_load32(note.bytes + at + 4), 8))
            if (hw_load32(note.bytes + at) == type)
                return hw_load32(note.bytes + at + 8);
    }
    return 0;
}

bool hw_elf_is_dynamic_linker(const struct hw_elf *elf)
{
    uint64_t flags = 0;
    hw_elf_dynamic(elf, DT_FLAGS_1, &flags);
    return elf->header->e_type == ET_DYN && elf->header->e_entry && !(flags & DF_1_PIE) &&
           !hw_elf_dynamic(elf, DT_NEEDED, NULL);
}

hw_error *hw_elf_symtab(const struct hw_elf *elf, uint32_t type, struct hw_symtab *table)
{
    const struct hw_section *section = hw_elf_section_of_type(elf, type);
    *table = (struct hw_symtab){0};
    if (!section)
        return NULL;
    table->entries = (const Elf64_Sym *)section->data;
    table->count = HW_MIN(section->size / sizeof(Elf64_Sym), UINT32_MAX - 1);
    return read_strings(elf, section->header->sh_link, &table->names, &table->names_size);
}

bool hw_elf_has_code(const struct hw_elf *elf)
{
    HW_EACH_OF (section, elf->sections, elf->section_count)
        if (hw_section_is_code(section))
            return true;
    return false;
}

hw_error *hw_identify(const char *path, struct hw_identity *identity)
{
    HW_SCOPED(hw_elf_close) struct hw_elf elf = {0};
    HW_TRY(hw_elf_open(path, &elf));
    *identity = (struct hw_identity){
        .build_id = elf.build_id,
        .has_code = hw_elf_has_code(&elf),
        .has_symbols = hw_elf_section_of_type(&elf, SHT_SYMTAB) != NULL,
    };
    return NULL;
}

struct hw_identity hw_identity_on_disk(const char *path)
{
    struct stat status;
    struct hw_identity identity = {0};
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) // opening a device may disturb it
        hw_error_free(hw_identify(path, &identity));
    return identity;
}
