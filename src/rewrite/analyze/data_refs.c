// Finds the addresses of code that data holds: by dynamic relocations, by link-time ones, and where
// there are neither, by their looks.
#include "rewrite/analyze/analyzer.h"

static hw_error *add_ref(struct hw_analyzer *analyzer, struct hw_ref ref)
{
    if (ref.kind != HW_REF_GUESS)
        hw_address_set_add(&analyzer->referenced, ref.target);
    if (hw_is_code_or_end(analyzer, ref.target))
        return hw_vec_push(&analyzer->analysis->refs, ref);
    return hw_is_in_got(analyzer, ref.site) ? hw_vec_push(&analyzer->slots, {ref.site, ref.target})
                                            : NULL;
}

// Adds the absolute address that is stored at `site`.
static hw_error *add_stored(struct hw_analyzer *analyzer, uint64_t site, uint8_t size,
                            enum hw_ref_kind kind)
{
    struct hw_code bytes = hw_binary_bytes(analyzer->binary, site);
    if (bytes.size < size)
        return NULL;
    uint64_t target = size == 8 ? hw_load64(bytes.bytes) : hw_load32(bytes.bytes);
    return add_ref(analyzer,
                   (struct hw_ref){site, target, 0, hw_file_offset(analyzer->binary, site), size,
                                   .kind = kind});
}

static hw_error *check_relocated(struct hw_analyzer *analyzer, const struct hw_section *frames,
                                 uint64_t site)
{
    if (hw_is_code_address(analyzer, site))
        hw_freeze_at(analyzer, site, HW_SKIP_RELOCATED);
    if (frames && site - frames->address < frames->size)
        return hw_fail(
            HW_ERR_UNSUPPORTED,
            "%s: the dynamic linker patches its .eh_frame, which therefore cannot be moved",
            analyzer->binary->path);
    return NULL;
}

// The addend of a PLT's slot is no part of its value: `-z mark-plt` keeps the entry's address
// there.
static hw_error *add_symbolic(struct hw_analyzer *analyzer, const Elf64_Rela *reloc,
                              const Elf64_Sym *symbol)
{
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_TLS ||
        ELF64_R_TYPE(reloc->r_info) == analyzer->backend->reloc_jump_slot)
        return NULL;
    if (reloc->r_addend)
        hw_freeze_at(analyzer, symbol->st_value, HW_SKIP_LABEL);
    return add_ref(analyzer, (struct hw_ref){reloc->r_offset, symbol->st_value, .size = 8,
                                             .kind = HW_REF_SYMBOL});
}

bool hw_accesses_its_arguments(const char *function)
{
    static const char *const names[] = {
        "memcpy",        "memmove",
        "mempcpy",       "memcmp",
        "bcmp",          "bcopy",
        "memchr",        "memmem",
        "memset",        "mprotect",
        "pkey_mprotect", "write",
        "pwrite",        "pwrite64",
        "fwrite",        "crc32",
        "adler32",       "__memcpy_chk",
        "MD5",           "SHA1",
        "SHA256",        "SHA512",
        "MD5_Update",    "SHA1_Update",
        "SHA256_Update", "EVP_DigestUpdate",
        "EVP_Digest",    "HMAC_Update",
        "__memmove_chk",
    };
    size_t length = strcspn(function, "@/");
    HW_EACH_OF (name, names, HW_COUNT(names))
        if (strncmp(*name, function, length) == 0 && (*name)[length] == '\0')
            return true;
    return false;
}

// A program may look its own functions up by name.
static hw_error *list_exports(struct hw_analyzer *analyzer, const struct hw_symtab *dynsym)
{
    HW_EACH_OF (symbol, dynsym->entries, dynsym->count) {
        const char *name = hw_symtab_name(dynsym, symbol);
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            HW_TRY(hw_map_set(&analyzer->exports, hw_hash(name, strlen(name)),
                              (uint32_t)symbol->st_value));
    }
    return NULL;
}

// Functions that are chosen at load time may have no name, but are mostly those of <string.h>.
static hw_error *note_slot(struct hw_analyzer *analyzer, const Elf64_Rela *reloc,
                           const struct hw_symtab *dynsym)
{
    uint64_t index = ELF64_R_SYM(reloc->r_info);
    const Elf64_Sym *symbol = index && index < dynsym->count ? &dynsym->entries[index] : NULL;
    bool accesses = symbol ? symbol->st_shndx == SHN_UNDEF &&
                                 hw_accesses_its_arguments(hw_symtab_name(dynsym, symbol))
                           : ELF64_R_TYPE(reloc->r_info) == analyzer->binary->arch->reloc_irelative;
    if (symbol && symbol->st_shndx != SHN_UNDEF &&
        ELF64_R_TYPE(reloc->r_info) == analyzer->backend->reloc_jump_slot)
        return hw_vec_push(&analyzer->slots, {reloc->r_offset, symbol->st_value});
    if (symbol && !analyzer->dlsym_slot && strcmp(hw_symtab_name(dynsym, symbol), "dlsym") == 0) {
        analyzer->dlsym_slot = reloc->r_offset;
        return list_exports(analyzer, dynsym);
    }
    return accesses ? hw_vec_push(&analyzer->accessor_slots, reloc->r_offset) : NULL;
}

static hw_error *read_dynamic_relocs(struct hw_analyzer *analyzer, const struct hw_section *section)
{
    const struct hw_binary *binary = analyzer->binary;
    const struct hw_section *frames = hw_section_named(binary, ".eh_frame");
    struct hw_symtab dynsym;
    HW_TRY(hw_elf_symtab(binary->elf, SHT_DYNSYM, &dynsym));
    struct hw_relocs relocs = hw_section_relocs(section);
    HW_EACH (reloc, &relocs) {
        HW_TRY(check_relocated(analyzer, frames, reloc->r_offset));
        HW_TRY(note_slot(analyzer, reloc, &dynsym));
        size_t field = (size_t)((const uint8_t *)&reloc->r_addend - binary->image);
        uint64_t symbol = ELF64_R_SYM(reloc->r_info);
        if (ELF64_R_TYPE(reloc->r_info) == binary->arch->reloc_relative)
            HW_TRY(add_ref(analyzer, (struct hw_ref){reloc->r_offset, (uint64_t)reloc->r_addend, 0,
                                                     field, 8, .kind = HW_REF_POINTER}));
        else if (symbol && symbol < dynsym.count)
            HW_TRY(add_symbolic(analyzer, reloc, &dynsym.entries[symbol]));
    }
    return NULL;
}

// An even word is a site; an odd one is a bitmap of the 63 sites that follow.
static hw_error *read_packed_relocs(struct hw_analyzer *analyzer, const struct hw_section *section)
{
    const struct hw_section *frames = hw_section_named(analyzer->binary, ".eh_frame");
    uint64_t next = 0;
    for (size_t at = 0; at + 8 <= section->size; at += 8) {
        uint64_t word = hw_load64(section->data + at), site = word & 1 ? next : word;
        next = site + (word & 1 ? 63 * 8 : 8);
        for (uint64_t bits = word & 1 ? word >> 1 : 1; bits; bits >>= 1, site += 8) {
            if (!(bits & 1))
                continue;
            HW_TRY(check_relocated(analyzer, frames, site));
            HW_TRY(add_stored(analyzer, site, 8, HW_REF_POINTER));
        }
    }
    return NULL;
}

static bool is_function(const struct hw_binary *binary, uint64_t address)
{
    uint32_t func = hw_func_holding(binary, address);
    return func != HW_NONE && binary->funcs.at[func].address == address;
}

// Whether only null pointers lie between two words.
static bool are_neighbours(const struct hw_section *section, const struct hw_ref *ref)
{
    for (uint64_t site = ref[-1].site + 8; site < ref->site; site += 8)
        if (hw_load64(section->data + (site - section->address)))
            return false;
    return true;
}

// Fewer than one in a hundred numbers of the right size is the address of a function. So several
// different ones in a row are no numbers, but a vtable or a table of callbacks.
static void believe_runs(const struct hw_binary *binary, const struct hw_section *section,
                         struct hw_ref *refs, size_t count)
{
    enum { CONVINCING_COUNT = 4 };
    for (size_t first = 0, end; first < count; first = HW_MAX(end, first + 1)) {
        uint64_t different[CONVINCING_COUNT];
        size_t found = 0;
        for (end = first; end < count && is_function(binary, refs[end].target) &&
                          (end == first || are_neighbours(section, &refs[end]));
             end++) {
            bool is_new = found < CONVINCING_COUNT;
            HW_EACH_OF (earlier, different, found)
                is_new &= *earlier != refs[end].target;
            if (is_new)
                different[found++] = refs[end].target;
        }
        for (size_t i = first; i < end && found == CONVINCING_COUNT; i++)
            refs[i].kind = HW_REF_POINTER;
    }
}

// Position-dependent data holds addresses as they are. The linker fills the GOT without a record.
static hw_error *search_words(struct hw_analyzer *analyzer, const struct hw_section *section)
{
    bool is_got = hw_starts_with(section->name, ".got");
    if (!is_got && analyzer->binary->has_relocs)
        return NULL;
    hw_ref_vec *refs = &analyzer->analysis->refs;
    size_t first = refs->count;
    for (size_t at = -section->address % 8; at + 8 <= section->size; at += 8)
        if (is_got || hw_is_code_or_end(analyzer, hw_load64(section->data + at)))
            HW_TRY(add_stored(analyzer, section->address + at, 8,
                              is_got ? HW_REF_POINTER : HW_REF_GUESS));
    if (refs->count > first)
        believe_runs(analyzer->binary, section, refs->at + first, refs->count - first);
    return NULL;
}

static hw_error *read_static_relocs(struct hw_analyzer *analyzer, const struct hw_section *section)
{
    const struct hw_binary *binary = analyzer->binary;
    struct hw_relocs relocs =
        hw_static_relocs(binary, section->address, section->address + section->size);
    HW_EACH (reloc, &relocs) {
        uint8_t size = analyzer->backend->absolute_size(ELF64_R_TYPE(reloc->r_info));
        const Elf64_Sym *symbol =
            size ? hw_symtab_entry(binary, ELF64_R_SYM(reloc->r_info), NULL) : NULL;
        if (!symbol || symbol->st_shndx >= binary->sections.count ||
            !hw_section_is_code(&binary->sections.at[symbol->st_shndx]))
            continue;
        if (reloc->r_addend && ELF64_ST_TYPE(symbol->st_info) != STT_SECTION)
            hw_pin_address(analyzer, symbol->st_value);
        HW_TRY(add_stored(analyzer, reloc->r_offset, size, HW_REF_POINTER));
    }
    return NULL;
}

hw_error *hw_find_data_refs(struct hw_analyzer *analyzer)
{
    analyzer->got = hw_section_named(analyzer->binary, ".got");
    HW_EACH (section, &analyzer->binary->sections) {
        if (!(section->header->sh_flags & SHF_ALLOC) || !section->data)
            continue;
        if (section->header->sh_type == SHT_RELA)
            HW_TRY(read_dynamic_relocs(analyzer, section));
        if (section->header->sh_type == SHT_RELR)
            HW_TRY(read_packed_relocs(analyzer, section));
        if (analyzer->binary->is_pic || !hw_is_program_data(section))
            continue;
        if (!hw_section_is_code(section))
            HW_TRY(search_words(analyzer, section));
        HW_TRY(read_static_relocs(analyzer, section));
    }
    HW_TRY(hw_sort_distinct(&analyzer->accessor_slots));
    HW_TRY(hw_sort_by(&analyzer->slots, address));
    return hw_sort_by(&analyzer->analysis->refs, site);
}
