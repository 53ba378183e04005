#include "rewrite/huge_pages.h"

#include "rewrite/elf/hooks.h"

enum { HUGE_PAGE = 2 << 20, FIRST_TLB_REACH = 64 * 4096, MAX_RANGES = 8 };

uint64_t hw_huge_alignment(const struct hw_backend *backend, uint64_t code_size)
{
    return backend->put_advice && code_size > FIRST_TLB_REACH ? HUGE_PAGE : 0;
}

// The advice starts with the system calls of a dynamic linker. A static program may never have made
// those, and a seccomp filter may kill it for them.
static bool has_read_libraries(const struct hw_elf *elf)
{
    return !hw_starts_at_entry(elf) || hw_elf_dynamic(elf, DT_NEEDED, NULL);
}

// The input's own code and constants are asked for too: the cold code is there, and with fewer
// pages a process starts with fewer faults.
hw_error *hw_put_huge_page_advice(struct hw_image *image, const struct hw_backend *backend)
{
    if (image->code_alignment != HUGE_PAGE || !has_read_libraries(image->input))
        return NULL;
    uint64_t start = hw_image_align(image, 16);
    struct hw_range ranges[MAX_RANGES] = {{image->code_address, hw_align_up(start, HUGE_PAGE)}};
    size_t count = 1;
    HW_EACH (load, &image->segments) {
        struct hw_range whole = {hw_align_up(load->p_vaddr, HUGE_PAGE),
                                 (load->p_vaddr + load->p_filesz) & -(uint64_t)HUGE_PAGE};
        if (load->p_type == PT_LOAD && !(load->p_flags & PF_W) && whole.start < whole.end &&
            (load->p_vaddr - load->p_offset) % HUGE_PAGE == 0 && count < MAX_RANGES)
            ranges[count++] = whole;
    }
    if (!hw_hook_start(image, start))
        return NULL;
    backend->put_advice(&image->file, start, ranges, count, hw_start_of(image->input));
    return hw_image_add_loaded(image, HW_ADVICE_SECTION, SHF_EXECINSTR, start, 16);
}
