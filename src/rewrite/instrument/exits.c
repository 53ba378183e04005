// Finds the calls of the C library that end or replace the process without running destructors.
// The counts have to be saved before those.
#include "rewrite/instrument/instrumenter.h"

static uint32_t site_named(const char *name)
{
    static const char *const exits[] = {"_exit", "_Exit", "quick_exit"};
    static const char *const execs[] = {"execl",  "execle",  "execlp",   "execv",  "execve",
                                        "execvp", "execvpe", "execveat", "fexecve"};
    size_t length = strcspn(name, "@");
    HW_EACH_OF (known, exits, HW_COUNT(exits))
        if (strncmp(*known, name, length) == 0 && (*known)[length] == '\0')
            return HW_SITE_EXIT;
    HW_EACH_OF (known, execs, HW_COUNT(execs))
        if (strncmp(*known, name, length) == 0 && (*known)[length] == '\0')
            return HW_SITE_EXEC;
    return 0;
}

static hw_error *add_slots(struct hw_instrumenter *it, const struct hw_symtab *dynsym,
                           const struct hw_section *section)
{
    struct hw_relocs relocs = hw_section_relocs(section);
    HW_EACH (reloc, &relocs) {
        uint64_t symbol = ELF64_R_SYM(reloc->r_info);
        uint32_t site = symbol && symbol < dynsym->count
                            ? site_named(hw_symtab_name(dynsym, &dynsym->entries[symbol]))
                            : 0;
        if (site)
            HW_TRY(hw_vec_push(&it->exits, {(uint32_t)reloc->r_offset, site}));
    }
    return NULL;
}

hw_error *hw_find_exits(struct hw_instrumenter *it)
{
    struct hw_symtab dynsym;
    HW_TRY(hw_elf_symtab(it->binary->elf, SHT_DYNSYM, &dynsym));
    HW_EACH (section, &it->binary->sections)
        if (section->header->sh_type == SHT_RELA && section->header->sh_flags & SHF_ALLOC)
            HW_TRY(add_slots(it, &dynsym, section));
    HW_EACH (func, &it->binary->funcs)
        if (func->is_plt && site_named(func->name))
            HW_TRY(hw_vec_push(&it->exits, {(uint32_t)func->address, site_named(func->name)}));
    return hw_sort_by(&it->exits, key);
}

uint32_t hw_exit_site(const struct hw_instrumenter *it, const struct hw_body *body,
                      const struct hw_op *op)
{
    uint64_t target = hw_op_target(op, body->code.address);
    size_t rank =
        hw_op_is_direct(op) || op->field ? hw_rank(it->exits.at, it->exits.count, key, target) : 0;
    return rank && it->exits.at[rank - 1].key == target ? it->exits.at[rank - 1].value : 0;
}
