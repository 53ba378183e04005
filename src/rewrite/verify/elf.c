// Each check returns what is wrong, or NULL. elf/segments.c explains the loaders' rules.
#include "rewrite/verify/elf.h"

#include "elf/file.h"
#include "program/bat.h"

struct files {
    const struct hw_elf *in, *out;
    const struct hw_bat *bat;
    struct hw_symtab in_symbols, out_symbols;
    uint64_t old_end; // of the input in memory
};

// Whether a segment with `flags` maps `size` bytes at `offset` of the output to `address`.
static bool maps(const struct files *files, uint64_t offset, uint64_t size, uint64_t address,
                 uint32_t flags)
{
    HW_EACH_OF (load, files->out->segments, files->out->segment_count)
        if (load->p_type == PT_LOAD && (load->p_flags & flags) == flags &&
            offset >= load->p_offset && offset + size <= load->p_offset + load->p_filesz &&
            address - offset == load->p_vaddr - load->p_offset)
            return true;
    return false;
}

static bool is_new_code(const struct files *files, uint64_t address)
{
    HW_EACH_OF (section, files->out->sections, files->out->section_count)
        if (hw_section_is_code(section) && address - section->address < section->size)
            return address >= files->old_end;
    return false;
}

static const char *check_header(const struct files *files)
{
    Elf64_Ehdr in = *files->in->header;
    const Elf64_Ehdr *out = files->out->header;
    in.e_entry = is_new_code(files, out->e_entry) ? out->e_entry : in.e_entry;
    in.e_phoff = out->e_phoff;
    in.e_phnum = out->e_phnum;
    in.e_shoff = out->e_shoff;
    in.e_shnum = out->e_shnum;
    in.e_shstrndx = out->e_shstrndx;
    return memcmp(&in, out, sizeof in) == 0 ? NULL : "the ELF header";
}

static const Elf64_Phdr *first_of_type(const struct hw_elf *elf, uint32_t type)
{
    HW_EACH_OF (segment, elf->segments, elf->segment_count)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

static const char *check_table(const struct files *files)
{
    const Elf64_Phdr *first = first_of_type(files->out, PT_LOAD);
    const Elf64_Phdr *self = first_of_type(files->out, PT_PHDR);
    uint64_t offset = files->out->header->e_phoff, size = files->out->segment_count * sizeof *self;
    if (offset == files->in->header->e_phoff)
        return files->out->segment_count == files->in->segment_count ? NULL : "e_phnum";
    uint64_t address = first->p_vaddr - first->p_offset + offset;
    if (!maps(files, offset, size, address, PF_R))
        return "the place of the program headers";
    return !self || (self->p_offset == offset && self->p_vaddr == address && self->p_memsz == size)
               ? NULL
               : "PT_PHDR";
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static bool is_kept(const struct files *files, const Elf64_Phdr *in)
{
    HW_EACH_OF (out, files->out->segments, files->out->segment_count) {
        Elf64_Phdr shifted = *in; // check_sections() looks at where the contents of a PT_LOAD are
        if (in->p_type == PT_LOAD
                ? in->p_align && (out->p_offset - in->p_offset) % in->p_align == 0
                : in->p_filesz == 0 || maps(files, out->p_offset, 1, out->p_vaddr, 0))
            shifted.p_offset = out->p_offset;
        Elf64_Phdr stored = shifted;
        stored.p_filesz = in->p_memsz;
        if (memcmp(&shifted, out, sizeof *in) == 0)
            return true;
        if (in->p_type == PT_LOAD && memcmp(&stored, out, sizeof *in) == 0)
            return is_zero(files->out->image + out->p_offset + in->p_filesz,
                           in->p_memsz - in->p_filesz);
    }
    return false;
}

// Whether the header of that type leads to the section of that name.
static bool leads_to(const struct files *files, uint32_t type, const char *name)
{
    const Elf64_Phdr *segment = first_of_type(files->out, type);
    HW_EACH_OF (section, files->out->sections, segment ? files->out->section_count : 0)
        if (strcmp(section->name, name) == 0)
            return segment->p_vaddr == section->address && segment->p_memsz == section->size;
    return false;
}

static bool may_differ(const struct files *files, const Elf64_Phdr *in)
{
    switch (in->p_type) {
    case PT_NULL:
        return true;
    case PT_PHDR:
        return files->out->header->e_phoff != files->in->header->e_phoff &&
               first_of_type(files->out, PT_PHDR);
    case PT_GNU_EH_FRAME:
        return leads_to(files, in->p_type, ".eh_frame_hdr");
    case HW_PT_GNU_SFRAME:
        return leads_to(files, in->p_type, ".sframe");
    case PT_GNU_PROPERTY: // unless it turns on a protection
        return hw_load32(files->in->image + in->p_offset + 16) == GNU_PROPERTY_X86_ISA_1_NEEDED;
    default:
        return false;
    }
}

static const char *check_segments(const struct files *files)
{
    HW_EACH_OF (in, files->in->segments, files->in->segment_count)
        if (!is_kept(files, in) && !may_differ(files, in))
            return "a program header of the input";
    uint64_t page = files->in->header->e_machine == EM_AARCH64 ? 1 << 16 : 1 << 12;
    uint64_t reached = files->old_end;
    const Elf64_Phdr *last = NULL;
    HW_EACH_OF (load, files->out->segments, files->out->segment_count) {
        if (load->p_type != PT_LOAD || (!last && load->p_vaddr < files->old_end))
            continue;
        if (load->p_vaddr < hw_align_up(reached, page) || load->p_align < page ||
            (load->p_vaddr - load->p_offset) % load->p_align || load->p_filesz != load->p_memsz ||
            load->p_offset + load->p_filesz > files->out->size ||
            (load->p_flags & PF_W && load->p_flags & PF_X))
            return "a new segment";
        reached = load->p_vaddr + load->p_memsz;
        last = load;
    }
    return last && reached % page == 0 ? NULL : "the end of the last segment";
}

// Loaded sections keep their order, so the nth of the input is the nth of the output.
static const struct hw_section *counterpart(const struct files *files, size_t index)
{
    size_t before = 0;
    for (size_t i = 1; i < index; i++)
        before += (files->in->sections[i].header->sh_flags & SHF_ALLOC) != 0;
    return 1 + before < files->out->section_count ? &files->out->sections[1 + before] : NULL;
}

// The verifier of code and references looks at the other contents.
static bool is_loader_table(const Elf64_Shdr *header)
{
    uint32_t type = header->sh_type;
    return type == SHT_HASH || type == SHT_GNU_HASH || type == SHT_STRTAB || type == SHT_RELR ||
           type == SHT_GNU_versym || type == SHT_GNU_verdef || type == SHT_GNU_verneed;
}

static const char *check_sections(const struct files *files)
{
    for (size_t i = 1; i < files->in->section_count; i++) {
        const struct hw_section *in = &files->in->sections[i], *out = counterpart(files, i);
        if (!(in->header->sh_flags & SHF_ALLOC))
            continue;
        if (!out || out->address != in->address || out->size != in->size ||
            (is_loader_table(in->header) &&
             (!out->data || memcmp(in->data, out->data, in->size) != 0)))
            return in->name;
    }
    HW_EACH_OF (out, files->out->sections, files->out->section_count)
        if (out->header->sh_flags & SHF_ALLOC && out->data && out->size &&
            !maps(files, out->header->sh_offset, out->size, out->address,
                  out->address >= files->old_end && hw_section_is_code(out) ? PF_X : 0))
            return "the place of a section";
    return NULL;
}

// What the output loads from `address` to the end of its section.
static struct hw_cursor loaded_at(const struct files *files, uint64_t address)
{
    HW_EACH_OF (section, files->out->sections, files->out->section_count)
        if (section->header->sh_flags & SHF_ALLOC && section->data &&
            address - section->address < section->size)
            return hw_cursor_over(section->data + (address - section->address),
                                  section->size - (address - section->address));
    return (struct hw_cursor){0};
}

// Whether a table of the dynamic symbols has moved, and has gained only what no name leads to.
static bool is_longer_table(const struct files *files, int64_t tag, uint64_t address)
{
    if (tag == DT_SYMTAB) // check_symbols() has looked at that section
        return (const void *)loaded_at(files, address).data == files->out_symbols.entries;
    const struct hw_section *old =
        hw_elf_section_of_type(files->in, tag == DT_VERSYM ? SHT_GNU_versym : SHT_GNU_HASH);
    size_t last_word = tag == DT_GNU_HASH ? sizeof(uint32_t) : 0;
    struct hw_cursor table = loaded_at(files, address);
    const uint8_t *kept = old ? hw_cursor_bytes(&table, old->size - last_word) : NULL;
    if (!kept || memcmp(kept, old->data, old->size - last_word) != 0)
        return false;
    if (tag != DT_GNU_HASH)
        return tag == DT_VERSYM;
    uint32_t word = hw_cursor_u32(&table) + 1 - hw_load32(old->data + old->size - last_word);
    while (word == 0 && !table.failed)
        word = hw_cursor_u32(&table);
    return word == 1;
}

static const char *check_dynamic(const struct files *files)
{
    const Elf64_Phdr *dynamic = first_of_type(files->in, PT_DYNAMIC);
    for (size_t at = 0; dynamic && at + sizeof(Elf64_Dyn) <= dynamic->p_filesz;
         at += sizeof(Elf64_Dyn)) {
        Elf64_Dyn in, out;
        memcpy(&in, files->in->image + dynamic->p_offset + at, sizeof in);
        memcpy(&out, files->out->image + first_of_type(files->out, PT_DYNAMIC)->p_offset + at,
               sizeof out);
        bool is_hook = (out.d_tag == DT_INIT || out.d_tag == DT_FINI) &&
                       (in.d_tag == out.d_tag || in.d_tag == DT_NULL) &&
                       is_new_code(files, out.d_un.d_ptr);
        if (!is_hook && memcmp(&in, &out, sizeof in) != 0 &&
            (in.d_tag != out.d_tag || !is_longer_table(files, out.d_tag, out.d_un.d_ptr)))
            return ".dynamic";
    }
    return NULL;
}

// Whether the translation table has `copy` as the start of the function whose original is there.
static bool is_copy_of(const struct files *files, uint64_t copy, uint64_t original)
{
    uint32_t index = hw_bat_fragment_at(files->bat, original);
    uint32_t parent = index == HW_NONE ? HW_NONE : files->bat->fragments.at[index].parent;
    return parent != HW_NONE && files->bat->fragments.at[parent].address == copy &&
           is_new_code(files, copy);
}

static bool names_a_section(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE;
}

static const char *check_symbols(const struct files *files)
{
    if (files->in_symbols.count != files->out_symbols.count)
        return ".dynsym";
    for (size_t i = 0; i < files->in_symbols.count; i++) {
        Elf64_Sym in = files->in_symbols.entries[i], out = files->out_symbols.entries[i];
        if (names_a_section(&in) && names_a_section(&out)) {
            in.st_shndx = out.st_shndx;
            if (in.st_value != out.st_value && is_copy_of(files, out.st_value, in.st_value)) {
                in.st_value = out.st_value;
                in.st_size = out.st_size;
            }
        }
        if (memcmp(&in, &out, sizeof in) != 0)
            return ".dynsym";
    }
    return NULL;
}

hw_error *hw_verify_elf(const struct hw_binary *in, const struct hw_binary *out)
{
    static const char *(*const checks[])(const struct files *) = {
        check_header, check_segments, check_table, check_sections, check_dynamic, check_symbols,
    };
    HW_SCOPED(hw_bat_free) struct hw_bat bat = {0};
    struct files files = {in->elf, out->elf, &bat};
    HW_TRY(hw_elf_symtab(files.in, SHT_DYNSYM, &files.in_symbols));
    HW_TRY(hw_elf_symtab(files.out, SHT_DYNSYM, &files.out_symbols));
    if (hw_section_named(out, HW_BAT_SECTION) && check_symbols(&files)) // it is slow to read
        HW_TRY(hw_bat_read(out, &bat));
    HW_EACH_OF (load, files.in->segments, files.in->segment_count)
        if (load->p_type == PT_LOAD)
            files.old_end = HW_MAX(files.old_end, load->p_vaddr + load->p_memsz);
    HW_EACH_OF (check, checks, HW_COUNT(checks)) {
        const char *wrong = (*check)(&files);
        if (wrong)
            return hw_fail(HW_ERR_UNSUPPORTED,
                           "%s: the check of the new file failed on %s; this is a fault in hotweld",
                           in->path, wrong);
    }
    return NULL;
}
