#include "rewrite/elf/hooks.h"

// glibc can be run as a program too, but is a library all the same.
bool hw_starts_at_entry(const struct hw_elf *elf)
{
    uint64_t flags = 0;
    hw_elf_dynamic(elf, DT_FLAGS_1, &flags);
    if (elf->header->e_type == ET_EXEC || flags & DF_1_PIE)
        return true;
    HW_EACH_OF (segment, elf->segments, elf->segment_count)
        if (segment->p_type == PT_INTERP)
            return !hw_elf_dynamic(elf, DT_SONAME, NULL);
    return false;
}

uint64_t hw_start_of(const struct hw_elf *elf)
{
    uint64_t init = 0;
    hw_elf_dynamic(elf, DT_INIT, &init);
    return hw_starts_at_entry(elf) ? elf->header->e_entry : init;
}

bool hw_hook_start(struct hw_image *image, uint64_t address)
{
    if (hw_starts_at_entry(image->input)) {
        image->header.e_entry = address;
        return true;
    }
    return !hw_elf_is_dynamic_linker(image->input) && hw_image_set_dynamic(image, DT_INIT, address);
}
