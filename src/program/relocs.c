// Relocations. Those that point past the start of a function reveal its labels and entry points.
#include "program/internal.h"

#include <sys/mman.h>

// The function whose interior holds `address`, or HW_NONE.
static uint32_t func_around(const struct hw_binary *binary, uint64_t address)
{
    uint32_t func = hw_func_holding(binary, address);
    return func != HW_NONE && address > binary->funcs.at[func].address ? func : HW_NONE;
}

static hw_error *mark_dynamic(struct hw_binary *binary, struct hw_relocs relocs)
{
    HW_EACH (reloc, &relocs) {
        if (ELF64_R_TYPE(reloc->r_info) == binary->arch->reloc_relative &&
            func_around(binary, (uint64_t)reloc->r_addend) != HW_NONE)
            HW_TRY(hw_vec_push(&binary->marks, {(uint64_t)reloc->r_addend, HW_MARK_DYNAMIC}));
    }
    return NULL;
}

static enum hw_mark_kind kind_of_reference(const struct hw_binary *binary, uint64_t from,
                                           uint32_t to)
{
    uint32_t source = hw_func_at(binary, from);
    return source == HW_NONE ? HW_MARK_DATA : source == to ? HW_MARK_OWN_CODE : HW_MARK_OTHER_CODE;
}

static hw_error *mark_static(struct hw_binary *binary, struct hw_relocs relocs)
{
    HW_EACH (reloc, &relocs) {
        if (!binary->arch->reloc_makes_label(ELF64_R_TYPE(reloc->r_info)))
            continue;
        const Elf64_Sym *symbol = hw_symtab_entry(binary, ELF64_R_SYM(reloc->r_info), NULL);
        uint64_t target = symbol ? symbol->st_value + (uint64_t)reloc->r_addend : 0;
        uint32_t func = func_around(binary, target);
        // An array's address minus a large constant can fall anywhere, so the symbol must be code.
        if (func != HW_NONE && symbol->st_shndx == binary->funcs.at[func].section)
            HW_TRY(hw_vec_push(&binary->marks,
                               {target, kind_of_reference(binary, reloc->r_offset, func)}));
    }
    return NULL;
}

// In a PIE every pointer in data has a dynamic relocation, and BOLT then ignores the link-time one.
// Passing over them saves reading tens of megabytes.
static bool may_mark_code(const struct hw_binary *binary, const struct hw_section *section)
{
    if (binary->is_pic &&
        (!binary->arch->splits_addresses || section->header->sh_flags & SHF_WRITE))
        return false;
    return strcmp(section->name, ".eh_frame") != 0 &&
           strcmp(section->name, ".gcc_except_table") != 0;
}

static hw_error *add_static(struct hw_binary *binary, uint32_t applies_to, struct hw_relocs relocs)
{
    if (applies_to >= binary->sections.count || relocs.count == 0)
        return NULL;
    const struct hw_section *section = &binary->sections.at[applies_to];
    struct hw_reloc_table *table = &binary->private->reloc_tables[applies_to];
    if (!(section->header->sh_flags & SHF_ALLOC) || table->room)
        return NULL;
    void *room = mmap(NULL, relocs.count * sizeof *relocs.at, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    table->room = HW_NEED(room == MAP_FAILED ? NULL : room);
    table->relocs = relocs;
    return may_mark_code(binary, section) ? mark_static(binary, relocs) : NULL;
}

hw_error *hw_read_relocs(struct hw_binary *binary)
{
    binary->private->reloc_tables =
        HW_NEED(hw_arena_new(&binary->arena, struct hw_reloc_table, binary->sections.count));
    HW_EACH (section, &binary->sections) {
        if (section->header->sh_type != SHT_RELA)
            continue;
        if (section->header->sh_flags & SHF_ALLOC)
            HW_TRY(mark_dynamic(binary, hw_section_relocs(section)));
        else if (binary->has_relocs)
            HW_TRY(add_static(binary, section->header->sh_info, hw_section_relocs(section)));
    }
    return hw_sort_by(&binary->marks, address);
}

static int compare_relocs(const void *left, const void *right)
{
    const Elf64_Rela *a = left, *b = right;
    return a->r_offset != b->r_offset ? HW_COMPARE(a->r_offset, b->r_offset)
                                      : HW_COMPARE(a->r_info, b->r_info);
}

static void sort_table(struct hw_reloc_table *table)
{
    struct hw_relocs *relocs = &table->relocs;
    for (size_t i = 1; i < relocs->count; i++) {
        if (relocs->at[i - 1].r_offset > relocs->at[i].r_offset) {
            relocs->at = memcpy(table->room, relocs->at, relocs->count * sizeof *relocs->at);
            qsort(table->room, relocs->count, sizeof *relocs->at, compare_relocs);
            return;
        }
    }
}

struct hw_relocs hw_static_relocs(const struct hw_binary *binary, uint64_t start, uint64_t end)
{
    const struct hw_section *section = hw_section_at(binary, start);
    struct hw_reloc_table *table =
        section ? &binary->private->reloc_tables[section - binary->sections.at] : NULL;
    if (!table || !table->room || end <= start)
        return (struct hw_relocs){0};
    if (!table->is_sorted) {
        pthread_mutex_lock(&binary->private->reloc_lock);
        if (!table->is_sorted)
            sort_table(table);
        table->is_sorted = true;
        pthread_mutex_unlock(&binary->private->reloc_lock);
    }
    struct hw_relocs all = table->relocs;
    size_t first = hw_lower_bound(all.at, all.count, r_offset, start);
    size_t past = first;
    while (past < all.count && all.at[past].r_offset < end)
        past++;
    return (struct hw_relocs){all.at + first, past - first};
}
