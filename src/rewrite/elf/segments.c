// Places the new segments, and writes the program headers.
//
// Nothing that is loaded moves, so the header table cannot grow where it is. Unless it has an entry
// to spare, a new table gets a segment of its own. The rest follows from those who read the file:
//
// - Linux before 5.18, ld.so and many programs find the table at the ELF header's address plus
//   e_phoff. So its address minus its offset is that of the first segment.
// - perf takes that difference from .text for all code, and gives the variables in .bss offsets as
//   if they were in the file. So the new code keeps the difference, after a hole as large as .bss.
// - Both strips close any hole that the next segment's alignment does not explain, and GNU strip
//   puts the table right behind the segment before it. So a small one comes first, as an anchor. In
//   a position-independent file its alignment would cost address randomization. There the hole is a
//   segment itself, the filler, which is mapped last because .bss has its addresses.
// - GNU strip wants the table at the start of a segment that has a section. eu-strip clears all
//   that is in no section, so the table has one, of the type that GNU strip ignores.
// - Linux before 6.7 clears only what follows the last segment of a dynamic linker, and fails if
//   that is a part of a read-only page.
#include "rewrite/elf/image.h"

#include "program/bat.h"

enum { OWN_SECTION_SIZE = 8 };

static uint64_t page_size(const struct hw_image *image)
{
    return image->header.e_machine == EM_AARCH64 ? 1 << 16 : 1 << 12;
}

// The first of that type that has all of `flags`, or NULL.
static Elf64_Phdr *find_segment(const struct hw_image *image, uint32_t type, uint32_t flags)
{
    HW_EACH (segment, &image->segments)
        if (segment->p_type == type && (segment->p_flags & flags) == flags)
            return segment;
    return NULL;
}

static Elf64_Phdr *last_load(const struct hw_image *image)
{
    Elf64_Phdr *last = NULL;
    HW_EACH (segment, &image->segments)
        last = segment->p_type == PT_LOAD ? segment : last;
    return last;
}

static uint64_t bias_of(const Elf64_Phdr *segment)
{
    return segment->p_vaddr - segment->p_offset;
}

static uint64_t text_bias(const struct hw_image *image)
{
    const struct hw_out_section *text = hw_image_section(image, ".text");
    return text ? text->header.sh_addr - text->header.sh_offset
                : bias_of(find_segment(image, PT_LOAD, PF_X) ?: last_load(image));
}

// The lowest address above all segments, in memory and in the file, that is its offset plus `bias`.
static uint64_t next_address(const struct hw_image *image, uint64_t bias, uint64_t alignment)
{
    int64_t lowest = (int64_t)(image->file.size + bias);
    HW_EACH (load, &image->segments) {
        if (load->p_type != PT_LOAD)
            continue;
        lowest = HW_MAX(lowest, (int64_t)(load->p_vaddr + load->p_memsz));
        lowest = HW_MAX(lowest, (int64_t)(load->p_offset + load->p_memsz + bias));
    }
    return hw_align_up((uint64_t)lowest, alignment);
}

static hw_error *insert_load(struct hw_image *image, Elf64_Phdr added)
{
    size_t index = (size_t)(last_load(image) - image->segments.at) + 1;
    HW_TRY(hw_vec_push(&image->segments, {0}));
    Elf64_Phdr *load = &image->segments.at[index];
    memmove(load + 1, load, (image->segments.count - index - 1) * sizeof *load);
    *load = added;
    return NULL;
}

// Adds a PT_LOAD of zeros. What the file skips to get to the first is the hole.
static hw_error *add_load_at(struct hw_image *image, uint32_t flags, uint64_t size,
                             uint64_t address, uint64_t bias, uint64_t alignment)
{
    uint64_t offset = address - bias;
    if (image->hole_end == 0) {
        image->hole_start = image->file.size;
        image->hole_end = offset;
        uint64_t hole = offset - image->file.size; // to grow again might mean copying it
        if (hw_buf_room(&image->file, hole + HW_MAX(hole, image->input->size / 2)))
            image->file.size = offset;
    }
    hw_buf_fill(&image->file, 0, offset + size - image->file.size);
    HW_TRY(hw_buf_check(&image->file));
    return insert_load(
        image, (Elf64_Phdr){PT_LOAD, flags, offset, address, address, size, size, alignment});
}

// Adds one at the next address, with `bias` rounded down to the alignment.
static hw_error *add_load(struct hw_image *image, uint32_t flags, uint64_t size, uint64_t bias,
                          uint64_t alignment)
{
    bias &= -alignment;
    return add_load_at(image, flags, size, next_address(image, bias, alignment), bias, alignment);
}

// Adds a section for `size` bytes at `offset` of the file, which `load` maps.
static hw_error *add_section(struct hw_image *image, const char *name, const Elf64_Phdr *load,
                             uint64_t offset, uint64_t size)
{
    Elf64_Shdr header = {
        .sh_type = SHT_PROGBITS,
        .sh_flags = SHF_ALLOC | (load->p_flags & PF_W ? SHF_WRITE : 0),
        .sh_addr = offset + bias_of(load),
        .sh_offset = offset,
        .sh_size = size,
        .sh_addralign = 1,
    };
    return hw_vec_push(&image->sections, {name, header});
}

// Moves .bss into the file, where the hole would be.
static void store_zeros(struct hw_image *image)
{
    Elf64_Phdr *load = last_load(image);
    if (load->p_offset + load->p_filesz != image->file.size || load->p_memsz < load->p_filesz)
        return;
    hw_buf_fill(&image->file, 0, load->p_memsz - load->p_filesz);
    load->p_filesz = load->p_memsz;
    HW_EACH (section, &image->sections) {
        Elf64_Shdr *header = &section->header;
        if (header->sh_type == SHT_NOBITS && header->sh_addr - load->p_vaddr < load->p_memsz &&
            (header->sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC) {
            header->sh_type = SHT_PROGBITS;
            header->sh_offset = header->sh_addr - bias_of(load);
        }
    }
}

// A PT_GNU_PROPERTY that only asks for an x86-64 CPU tells a loader nothing. The note stays, under
// its PT_NOTE. Keeping the table in the first page is worth that: core dumps hold no other.
static Elf64_Phdr *spare_segment(const struct hw_image *image)
{
    const uint32_t baseline[] = {GNU_PROPERTY_X86_ISA_1_NEEDED, 4, GNU_PROPERTY_X86_ISA_1_BASELINE,
                                 0};
    const size_t properties = sizeof(Elf64_Nhdr) + sizeof ELF_NOTE_GNU;
    Elf64_Phdr *segment = find_segment(image, PT_GNU_PROPERTY, 0);
    bool says_nothing = segment && segment->p_filesz == properties + sizeof baseline &&
                        memcmp(image->input->image + segment->p_offset + properties, baseline,
                               sizeof baseline) == 0;
    return says_nothing ? segment : find_segment(image, PT_NULL, 0);
}

// The alignment that keeps strip from closing the hole. It closes the gap of shift_text() too.
static uint64_t keeping_alignment(const struct hw_image *image, const Elf64_Phdr *first)
{
    uint64_t page = page_size(image);
    for (uint64_t alignment = page; alignment <= INT32_MAX; alignment *= 2) {
        uint64_t bias = bias_of(first) & -alignment;
        if (next_address(image, bias, page) - bias - image->file.size + image->shift < alignment)
            return alignment;
    }
    return page;
}

static hw_error *add_anchor(struct hw_image *image, const Elf64_Phdr *first)
{
    uint64_t page = page_size(image), alignment = keeping_alignment(image, first);
    HW_TRY(add_load(image, PF_R, page, bias_of(first) & -alignment, page));
    Elf64_Phdr *load = last_load(image);
    load->p_align = alignment;
    return add_section(image, ".hotweld.anchor", load, load->p_offset, page);
}

// GNU strip orders the file by physical address, so the filler has one just below the table's.
static void plan_filler(struct hw_image *image, const Elf64_Phdr *table)
{
    uint64_t page = page_size(image), start = hw_align_up(image->hole_start, page);
    uint64_t size = table->p_offset - start;
    image->filler = (Elf64_Phdr){PT_LOAD, PF_R, start, 0, table->p_paddr - page, size, size, page};
}

// After shift_text() the file has a large alignment anyway, which can make up for that gap.
static hw_error *map_filler(struct hw_image *image, uint64_t address)
{
    Elf64_Phdr *filler = &image->filler;
    filler->p_align = image->shift ? image->code_alignment : filler->p_align;
    filler->p_vaddr = address + (filler->p_offset - address) % filler->p_align;
    HW_TRY(insert_load(image, *filler));
    return add_section(image, ".hotweld.filler", filler, filler->p_offset, filler->p_filesz);
}

// The old table stays for Linux before 6.12, which looks for a build-id through it in any case.
static hw_error *keep_old_table(struct hw_image *image)
{
    const Elf64_Phdr *first = find_segment(image, PT_LOAD, 0);
    uint64_t start = image->header.e_phoff, size = image->header.e_phnum * sizeof *first;
    if (start < first->p_offset || start + size > first->p_offset + first->p_filesz)
        return NULL;
    return add_section(image, ".hotweld.old_phdr", first, start, size);
}

static hw_error *move_table(struct hw_image *image, size_t count)
{
    uint64_t size = count * sizeof(Elf64_Phdr);
    HW_TRY(keep_old_table(image));
    const Elf64_Phdr first = *find_segment(image, PT_LOAD, 0);
    uint64_t page = page_size(image), bias = bias_of(&first) & -page;
    bool is_fixed = image->header.e_type == ET_EXEC;
    if (is_fixed)
        HW_TRY(add_anchor(image, &first));
    uint64_t address = next_address(image, bias, page) + (is_fixed ? 0 : page);
    HW_TRY(add_load_at(image, PF_R, size + OWN_SECTION_SIZE, address, bias, page));
    const Elf64_Phdr *load = last_load(image);
    if (!is_fixed)
        plan_filler(image, load);
    Elf64_Phdr *self = find_segment(image, PT_PHDR, 0);
    image->header.e_phoff = load->p_offset;
    if (self)
        *self = (Elf64_Phdr){PT_PHDR,       PF_R, load->p_offset, load->p_vaddr,
                             load->p_vaddr, size, size,           sizeof(uint64_t)};
    HW_TRY(add_section(image, ".hotweld.phdr", load, load->p_offset, size));
    hw_vec_last(&image->sections)->header.sh_type = SHT_NULL;
    return add_section(image, ".hotweld.phdr_end", load, load->p_offset + size, OWN_SECTION_SIZE);
}

// A huge page needs an address and an offset that are equal modulo its size, which lld's .text
// misses by a small page. The new code has to keep the difference of .text, so that moves on in the
// file, with all that follows it.
static hw_error *shift_text(struct hw_image *image, uint64_t alignment)
{
    const Elf64_Phdr *text = find_segment(image, PT_LOAD, PF_X);
    uint64_t start = text ? text->p_offset : 0, shift = text_bias(image) % alignment;
    HW_EACH (segment, &image->segments)
        if (segment->p_offset < start && segment->p_offset + segment->p_filesz > start)
            return NULL;
    if (shift == 0 || start <= image->header.e_phoff || shift % text->p_align)
        return NULL;
    hw_buf_fill(&image->file, 0, shift);
    HW_TRY(hw_buf_check(&image->file));
    memmove(image->file.data + start + shift, image->file.data + start,
            image->file.size - shift - start);
    memset(image->file.data + start, 0, shift);
    HW_EACH (segment, &image->segments)
        segment->p_offset += segment->p_offset >= start ? shift : 0;
    HW_EACH (section, &image->sections)
        if (section->header.sh_flags & SHF_ALLOC && section->header.sh_offset >= start)
            section->header.sh_offset += shift;
    image->shift_start = start;
    image->shift = shift;
    return NULL;
}

hw_error *hw_image_place(struct hw_image *image, struct hw_placement placement)
{
    if (placement.alignment)
        HW_TRY(shift_text(image, placement.alignment));
    if (hw_elf_is_dynamic_linker(image->input))
        store_zeros(image);
    if (hw_image_section(image, ".eh_frame") && !find_segment(image, PT_GNU_EH_FRAME, 0))
        HW_TRY(hw_vec_push(&image->segments, {PT_GNU_EH_FRAME, PF_R}));
    size_t count = image->segments.count + 1 + (placement.data_size > 0);
    Elf64_Phdr *spare = spare_segment(image);
    if (spare && count == image->header.e_phnum + 1u)
        memmove(spare, spare + 1,
                (size_t)(image->segments.at + --image->segments.count - spare) * sizeof *spare);
    else
        HW_TRY(move_table(image, count + 2));

    if (placement.data_size) {
        HW_TRY(
            add_load(image, PF_R | PF_W, placement.data_size, text_bias(image), page_size(image)));
        const Elf64_Phdr *data = last_load(image);
        image->data_offset = data->p_offset;
        image->data_address = data->p_vaddr;
        HW_TRY(add_section(image, ".hotweld.data", data, data->p_offset, data->p_filesz));
    }
    image->code_alignment = HW_MAX(placement.alignment, page_size(image));
    HW_TRY(add_load(image, PF_R | PF_X, 0, text_bias(image), image->code_alignment));
    image->code_offset = last_load(image)->p_offset;
    image->code_address = last_load(image)->p_vaddr;
    return NULL;
}

// Points the header of that type at the section of that name, if that has been written anew.
static void follow_section(struct hw_image *image, uint32_t type, const char *name)
{
    const struct hw_out_section *section = hw_image_section(image, name);
    Elf64_Phdr *segment = find_segment(image, type, 0);
    if (!segment || !section || section->input)
        return;
    const Elf64_Shdr *at = &section->header;
    *segment = (Elf64_Phdr){type,        PF_R,        at->sh_offset, at->sh_addr,
                            at->sh_addr, at->sh_size, at->sh_size,   at->sh_addralign};
}

hw_error *hw_image_end_segments(struct hw_image *image)
{
    uint64_t start = hw_image_next_address(image), end = hw_align_up(start, page_size(image));
    const struct hw_out_section *code = hw_image_section(image, HW_HOT_SECTION);
    end = HW_MAX(end,
                 hw_align_up(code->header.sh_addr + code->header.sh_size, image->code_alignment));
    if (end > INT32_MAX)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s reaches past 2 GiB, too far for new code to refer to the old",
                       image->input->path);
    hw_buf_fill(&image->file, 0, end - start);
    if (end > start)
        HW_TRY(hw_image_add_loaded(image, ".hotweld.padding", 0, start, 1));
    last_load(image)->p_filesz = last_load(image)->p_memsz = end - image->code_address;
    follow_section(image, PT_GNU_EH_FRAME, ".eh_frame_hdr");
    follow_section(image, HW_PT_GNU_SFRAME, ".sframe");
    if (image->filler.p_type)
        HW_TRY(map_filler(image, end));
    return hw_buf_check(&image->file);
}
