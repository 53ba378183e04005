// Adds the program headers for the new segment and the unwind index.
//
// GNU strip puts the header table right after the ELF header wherever it finds it, which is what
// breaks a file whose table has been moved. So the table grows in place, and what follows it gives
// way. The interpreter's name and the notes slide along if they can, since core dumps and the
// kernel look for the build-id in the first page; the dynamic linker's tables go to the new
// segment.
#include "rewrite/plan.h"

// A range of the file that moves as one.
struct move {
    uint64_t offset, size, alignment;
    uint64_t slid_to; // or 0 if it goes to the new segment
};
typedef HW_VEC(struct move) move_vec;

// The dynamic tag by which alone a section of this type is found, or DT_NULL.
static int64_t tag_of(uint32_t section_type)
{
    static const uint32_t pairs[][2] = {
        {SHT_HASH, DT_HASH},         {SHT_GNU_HASH, DT_GNU_HASH}, {SHT_DYNSYM, DT_SYMTAB},
        {SHT_STRTAB, DT_STRTAB},     {SHT_GNU_versym, DT_VERSYM}, {SHT_GNU_verneed, DT_VERNEED},
        {SHT_GNU_verdef, DT_VERDEF},
    };
    for (size_t i = 0; i < HW_COUNT(pairs); i++)
        if (pairs[i][0] == section_type)
            return pairs[i][1];
    return DT_NULL;
}

static bool occupies_file(const Elf64_Shdr *header)
{
    return header->sh_flags & SHF_ALLOC && header->sh_type != SHT_NOBITS && header->sh_size;
}

// The first loaded section from `offset` on. There is always the new code.
static const Elf64_Shdr *section_from(const struct hw_plan *plan, uint64_t offset)
{
    const Elf64_Shdr *first = &hw_out_section_named(plan, HW_HOT_SECTION)->header;
    HW_EACH (section, &plan->sections)
        if (occupies_file(&section->header) && section->header.sh_offset >= offset &&
            section->header.sh_offset < first->sh_offset)
            first = &section->header;
    return first;
}

// A note moves with the others of its segment.
static struct move unit_of(const struct hw_plan *plan, const Elf64_Shdr *section, bool *may_slide)
{
    struct move unit = {section->sh_offset, section->sh_size, hw_section_alignment(section)};
    *may_slide = section->sh_type == SHT_NOTE;
    HW_EACH (segment, &plan->segments) {
        if (segment->p_offset == unit.offset &&
            (segment->p_type == PT_NOTE || segment->p_type == PT_INTERP)) {
            unit.size = HW_MAX(unit.size, segment->p_filesz);
            *may_slide = true;
        }
    }
    return unit;
}

// Lists the moves that make room for the table. Sets `*end` to that of the table and all that has
// slid, or to 0 if something is in the way.
static hw_error *find_moves(const struct hw_plan *plan, bool slides, move_vec *moves, uint64_t *end)
{
    uint64_t table = plan->binary->header->e_phoff;
    moves->count = 0;
    *end = table + plan->segments.count * sizeof(Elf64_Phdr);
    for (const Elf64_Shdr *section = section_from(plan, table); section->sh_offset < *end;) {
        bool may_slide;
        struct move move = unit_of(plan, section, &may_slide);
        if (!may_slide && tag_of(section->sh_type) == DT_NULL) {
            *end = 0;
            break;
        }
        if (may_slide && slides) {
            move.slid_to = hw_align_up(*end, move.alignment);
            *end = move.slid_to + move.size;
        }
        HW_TRY(hw_vec_push(moves, move));
        section = section_from(plan, move.offset + move.size);
    }
    return NULL;
}

static void retag(struct hw_plan *plan, int64_t tag, uint64_t address)
{
    const struct hw_section *dynamic = hw_elf_section_of_type(&plan->elf, SHT_DYNAMIC);
    for (size_t at = 0; dynamic && at + sizeof(Elf64_Dyn) <= dynamic->size; at += sizeof(Elf64_Dyn))
        if ((int64_t)hw_load64(dynamic->data + at) == tag)
            memcpy(plan->file->data + dynamic->header->sh_offset + at + offsetof(Elf64_Dyn, d_un),
                   &address, sizeof address);
}

static void apply_move(struct hw_plan *plan, const struct move *move)
{
    const uint8_t *bytes = plan->binary->image + move->offset;
    uint64_t offset = move->slid_to, address = section_from(plan, move->offset)->sh_addr;
    uint64_t address_shift = offset - move->offset;
    if (move->slid_to) {
        memcpy(plan->file->data + offset, bytes, move->size);
    } else {
        address_shift = hw_align_file(plan, move->alignment) - address;
        offset = plan->file->size;
        hw_buf_put(plan->file, bytes, move->size);
    }
    HW_EACH (section, &plan->sections) {
        Elf64_Shdr *header = &section->header;
        if (!occupies_file(header) || header->sh_offset - move->offset >= move->size)
            continue;
        header->sh_offset += offset - move->offset;
        header->sh_addr += address_shift;
        if (tag_of(header->sh_type) != DT_NULL)
            retag(plan, tag_of(header->sh_type), header->sh_addr);
    }
    HW_EACH (segment, &plan->segments) {
        if (segment->p_type != PT_LOAD && segment->p_offset - move->offset < move->size) {
            segment->p_offset += offset - move->offset;
            segment->p_vaddr += address_shift;
            segment->p_paddr += address_shift;
        }
    }
}

static Elf64_Phdr *last_segment(const struct hw_plan *plan, uint32_t type)
{
    Elf64_Phdr *last = NULL;
    HW_EACH (segment, &plan->segments)
        last = segment->p_type == type ? segment : last;
    return last;
}

static bool holds_only(const struct hw_plan *plan, const Elf64_Phdr *segment, const char *name)
{
    const struct hw_section *section = hw_section_named(plan->binary, name);
    return section && segment->p_offset == section->header->sh_offset &&
           segment->p_filesz == section->size;
}

// A program runs without these. A note stays in the file as a section, and only a dynamic linker
// or a position-independent program needs to be told where the headers are.
static bool is_optional(const struct hw_plan *plan, const Elf64_Phdr *segment)
{
    if (segment->p_type == PT_PHDR)
        return !plan->binary->is_pic && !last_segment(plan, PT_DYNAMIC);
    return segment->p_type == PT_NOTE && (holds_only(plan, segment, ".note.gnu.property") ||
                                          holds_only(plan, segment, ".note.ABI-tag"));
}

static bool drop_optional_header(struct hw_plan *plan)
{
    for (size_t i = plan->segments.count; i-- > 0;) {
        Elf64_Phdr *segment = &plan->segments.at[i];
        if (is_optional(plan, segment)) {
            memmove(segment, segment + 1, (--plan->segments.count - i) * sizeof *segment);
            return true;
        }
    }
    return false;
}

static Elf64_Phdr segment_over(uint32_t type, uint32_t flags, uint64_t offset, uint64_t address,
                               uint64_t size, uint64_t alignment)
{
    return (Elf64_Phdr){type, flags, offset, address, address, size, size, alignment};
}

// The new PT_LOAD follows the others, and has no size yet.
static hw_error *add_segments(struct hw_plan *plan)
{
    size_t after_loads = (size_t)(last_segment(plan, PT_LOAD) - plan->segments.at) + 1;
    HW_TRY(hw_vec_push(&plan->segments, {0}));
    Elf64_Phdr *load = &plan->segments.at[after_loads];
    memmove(load + 1, load, (plan->segments.count - after_loads - 1) * sizeof *load);
    *load =
        segment_over(PT_LOAD, PF_R | PF_X, plan->segment_offset, plan->segment_address, 0, HW_PAGE);

    const struct hw_out_section *index = hw_out_section_named(plan, ".eh_frame_hdr");
    if (!index)
        return NULL;
    if (!last_segment(plan, PT_GNU_EH_FRAME))
        HW_TRY(hw_vec_push(&plan->segments, {PT_GNU_EH_FRAME}));
    *last_segment(plan, PT_GNU_EH_FRAME) =
        segment_over(PT_GNU_EH_FRAME, PF_R, index->header.sh_offset, index->header.sh_addr,
                     index->header.sh_size, 4);
    return NULL;
}

static void set_sizes(struct hw_plan *plan, uint64_t head_end)
{
    uint64_t table = plan->binary->header->e_phoff;
    HW_EACH (segment, &plan->segments) {
        uint64_t size = segment->p_filesz;
        if (segment->p_type == PT_PHDR)
            size = plan->segments.count * sizeof *segment;
        else if (segment->p_type == PT_LOAD && segment->p_offset == plan->segment_offset &&
                 segment->p_vaddr == plan->segment_address)
            size = plan->file->size - plan->segment_offset;
        else if (segment->p_type == PT_LOAD && table - segment->p_offset < size)
            size = HW_MAX(size, head_end - segment->p_offset);
        segment->p_filesz = size;
        segment->p_memsz = HW_MAX(segment->p_memsz, size);
    }
}

hw_error *hw_add_program_headers(struct hw_plan *plan)
{
    HW_SCOPED(hw_vec_free) move_vec moves = {0};
    uint64_t end;
    HW_TRY(add_segments(plan));
    HW_TRY(find_moves(plan, true, &moves, &end));
    if (!end)
        HW_TRY(find_moves(plan, false, &moves, &end));
    while (!end && drop_optional_header(plan))
        HW_TRY(find_moves(plan, false, &moves, &end));
    if (!end)
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s has no room for another program header; link it with --build-id and "
                       "--eh-frame-hdr, or with -z separate-code, and use patchelf only afterwards",
                       plan->binary->path);
    // From the back, so that none lands on one that is still to move.
    for (size_t i = moves.count; i-- > 0;)
        apply_move(plan, &moves.at[i]);
    set_sizes(plan, end);
    if (hw_next_address(plan) > INT32_MAX)
        return hw_too_large(plan->binary);
    return hw_buf_check(plan->file);
}
