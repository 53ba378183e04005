// PLT entries are functions too, named for what the dynamic linker puts in their GOT slots.
#include "program/internal.h"
#include "program/names.h"

typedef HW_VEC(Elf64_Rela) rela_vec;

struct plt_reader {
    struct hw_binary *binary;
    size_t symbol_func_count;
    rela_vec slots; // the dynamic relocations that can fill one, by address
};

bool hw_is_plt_section(const struct hw_section *section)
{
    static const char *const names[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};
    for (size_t i = 0; i < HW_COUNT(names); i++)
        if (strcmp(section->name, names[i]) == 0)
            return hw_section_is_code(section);
    return false;
}

uint64_t hw_plt_slot(const struct hw_binary *binary, uint64_t address)
{
    const struct hw_section *section = hw_section_at(binary, address);
    if (!section || !hw_is_plt_section(section))
        return 0;
    struct hw_plt_entry entry = binary->arch->read_plt_entry(
        section->name, hw_binary_bytes(binary, section->address), address - section->address);
    return entry.is_bare ? entry.slot : 0;
}

static hw_error *gather_slots(const struct hw_binary *binary, rela_vec *slots)
{
    if (!hw_elf_section_of_type(binary->elf, SHT_DYNAMIC))
        return NULL; // BOLT finds these relocations only through the dynamic section
    HW_EACH (section, &binary->sections) {
        if (section->header->sh_type != SHT_RELA || !(section->header->sh_flags & SHF_ALLOC))
            continue;
        struct hw_relocs relocs = hw_section_relocs(section);
        HW_EACH (reloc, &relocs)
            if (ELF64_R_SYM(reloc->r_info) ||
                ELF64_R_TYPE(reloc->r_info) == binary->arch->reloc_irelative)
                HW_TRY(hw_vec_push(slots, *reloc));
    }
    return hw_sort_by(slots, r_offset);
}

// If the binary defines the symbol itself, BOLT uses the first name that its address has.
static const struct hw_symbol *own_definition(const struct hw_binary *binary,
                                              const Elf64_Sym *entry, const char *name)
{
    const struct hw_symbol *first = hw_symbol_before(binary, entry->st_value);
    for (const struct hw_symbol *alias = first;
         alias && alias <= hw_vec_last(&binary->symbols) && alias->address == entry->st_value;
         alias++)
        if (!alias->is_local && strcmp(alias->name, name) == 0)
            return first;
    return NULL;
}

// Leaves `name` empty if the slot has no target.
static void put_target_name(const struct plt_reader *reader, uint64_t slot, struct hw_buf *name)
{
    const struct hw_binary *binary = reader->binary;
    const struct hw_symtab *dynsym = &binary->private->dynsym;
    size_t rank = hw_rank(reader->slots.at, reader->slots.count, r_offset, slot);
    const Elf64_Rela *reloc = rank ? &reader->slots.at[rank - 1] : NULL;
    if (!reloc || reloc->r_offset != slot ||
        (ELF64_R_SYM(reloc->r_info) && ELF64_R_SYM(reloc->r_info) >= dynsym->count))
        return;
    if (ELF64_R_SYM(reloc->r_info) == 0) {
        const struct hw_symbol *resolver = hw_symbol_before(binary, (uint64_t)reloc->r_addend);
        if (resolver && resolver->address == (uint64_t)reloc->r_addend)
            hw_put_symbol_name(name, resolver);
        return;
    }
    const Elf64_Sym *entry = &dynsym->entries[ELF64_R_SYM(reloc->r_info)];
    const struct hw_symbol *defined = own_definition(binary, entry, hw_symtab_name(dynsym, entry));
    if (defined)
        hw_put_symbol_name(name, defined);
    else
        hw_buf_puts(name, hw_symtab_name(dynsym, entry));
}

// Takes the place of a function that a symbol has put at the same address.
static hw_error *add_func(struct plt_reader *reader, struct hw_func func)
{
    struct hw_binary *binary = reader->binary;
    size_t rank = hw_rank(binary->funcs.at, reader->symbol_func_count, address, func.address);
    func.is_plt = true;
    if (rank == 0 || binary->funcs.at[rank - 1].address != func.address)
        return hw_vec_push(&binary->funcs, func);
    binary->funcs.at[rank - 1].is_plt = true;
    return NULL;
}

static hw_error *add_section(struct plt_reader *reader, const struct hw_section *section)
{
    struct hw_binary *binary = reader->binary;
    struct hw_code plt = {section->data, section->address, section->size};
    uint16_t index = (uint16_t)(section - binary->sections.at);
    HW_SCOPED(hw_buf_free) struct hw_buf target = {0};
    bool starts_with_entry = false;
    for (size_t offset = 0, size; offset < plt.size; offset += size) {
        struct hw_plt_entry entry = binary->arch->read_plt_entry(section->name, plt, offset);
        size = entry.size;
        target.size = 0;
        put_target_name(reader, entry.slot, &target);
        HW_TRY(hw_buf_check(&target));
        if (target.size == 0)
            continue;
        const char *name = HW_NEED(hw_arena_printf(&binary->arena, "%s@PLT", hw_buf_text(&target)));
        struct hw_func func = hw_func_new(HW_FUNC_PLT, plt.address + offset, name, index);
        func.size = (uint32_t)HW_MIN(size, INT32_MAX);
        starts_with_entry |= offset == 0;
        HW_TRY(add_func(reader, func));
    }
    if (starts_with_entry || plt.size == 0)
        return NULL;
    const char *name = HW_NEED(hw_arena_printf(&binary->arena, "__BOLT_PSEUDO_%s", section->name));
    return add_func(reader, hw_func_new(HW_FUNC_PLT_START, plt.address, name, index));
}

hw_error *hw_add_plt_funcs(struct hw_binary *binary)
{
    HW_SCOPED(hw_vec_free) rela_vec slots = {0};
    HW_TRY(gather_slots(binary, &slots));
    struct plt_reader reader = {binary, binary->funcs.count, slots};
    HW_EACH (section, &binary->sections)
        if (hw_is_plt_section(section))
            HW_TRY(add_section(&reader, section));
    return NULL;
}
