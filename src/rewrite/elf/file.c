// The output file: the loaded part of the input as it was, the new segment, and then the sections
// that are not loaded. Every loaded byte belongs to a section, because strip keeps nothing else.
#include "base/map.h"
#include "rewrite/plan.h"

enum { NEW_BUILD_ID_SIZE = 20 };

uint64_t hw_align_file(struct hw_plan *plan, uint64_t alignment)
{
    hw_buf_fill(plan->file, 0, -plan->file->size % alignment);
    return hw_next_address(plan);
}

hw_error *hw_add_loaded_section(struct hw_plan *plan, const char *name, uint64_t flags,
                                uint64_t start, uint64_t alignment)
{
    Elf64_Shdr header = {
        .sh_type = SHT_PROGBITS,
        .sh_flags = SHF_ALLOC | flags,
        .sh_addr = start,
        .sh_offset = start - plan->segment_address + plan->segment_offset,
        .sh_size = hw_next_address(plan) - start,
        .sh_addralign = alignment,
    };
    return hw_vec_push(&plan->sections, {name, header});
}

hw_error *hw_add_unloaded_section(struct hw_plan *plan, const char *name, Elf64_Shdr header,
                                  struct hw_buf *data)
{
    HW_TRY(hw_buf_check(data));
    header.sh_size = data->size;
    HW_TRY(hw_vec_push(&plan->sections, {name, header, data->data, .owned = data->data}));
    *data = (struct hw_buf){0};
    return NULL;
}

struct hw_out_section *hw_out_section_named(const struct hw_plan *plan, const char *name)
{
    HW_EACH (section, &plan->sections)
        if (strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

// Symbols and names are written anew. Link-time relocations and whatever else is tied to the old
// symbols would be wrong, and so would pseudo probes, whose addresses count from them.
static bool is_dropped(const struct hw_plan *plan, const struct hw_section *section)
{
    const struct hw_section *symtab = hw_elf_section_of_type(&plan->elf, SHT_SYMTAB);
    size_t index = (size_t)(section - plan->elf.sections);
    if (section->header->sh_flags & SHF_ALLOC)
        return false;
    return index == plan->elf.header->e_shstrndx ||
           hw_starts_with(section->name, ".pseudo_probe") ||
           (symtab && (section == symtab || index == symtab->header->sh_link ||
                       section->header->sh_link == symtab - plan->elf.sections));
}

hw_error *hw_begin_file(struct hw_plan *plan)
{
    const struct hw_binary *binary = plan->binary;
    uint64_t loaded = binary->header->e_phoff + binary->segments.count * sizeof(Elf64_Phdr);
    HW_EACH (segment, &binary->segments)
        if (segment->p_type == PT_LOAD)
            loaded = HW_MAX(loaded, segment->p_offset + segment->p_filesz);
    HW_TRY(hw_vec_append(&plan->segments, binary->segments.at, binary->segments.count));
    HW_TRY(hw_vec_push(&plan->sections, {""}));
    for (uint32_t i = 1; i < plan->elf.section_count; i++) {
        const struct hw_section *section = &plan->elf.sections[i];
        if (section->header->sh_flags & SHF_ALLOC && section->data)
            loaded = HW_MAX(loaded, section->header->sh_offset + section->size);
        if (!is_dropped(plan, section))
            HW_TRY(
                hw_vec_push(&plan->sections, {section->name, *section->header, section->data, i}));
    }
    hw_buf_room(plan->file, binary->image_size + binary->image_size / 4);
    hw_buf_put(plan->file, binary->image, loaded);
    hw_align_file(plan, HW_PAGE);
    plan->segment_offset = plan->file->size;
    plan->segment_address = hw_align_up(plan->referenced.start + plan->referenced.size, HW_PAGE);
    return hw_buf_check(plan->file);
}

hw_error *hw_reserve_build_id(struct hw_plan *plan)
{
    if (plan->binary->build_id.size)
        return NULL;
    const Elf64_Nhdr note = {sizeof ELF_NOTE_GNU, NEW_BUILD_ID_SIZE, NT_GNU_BUILD_ID};
    uint64_t start = hw_align_file(plan, 4);
    hw_buf_put(plan->file, &note, sizeof note);
    hw_buf_put(plan->file, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU);
    hw_buf_fill(plan->file, 0, NEW_BUILD_ID_SIZE);
    HW_TRY(hw_add_loaded_section(plan, ".note.gnu.build-id", 0, start, 4));
    hw_vec_last(&plan->sections)->header.sh_type = SHT_NOTE;
    return NULL;
}

// The new id is a hash of the whole file, with the old id still in it.
static hw_error *renew_build_id(struct hw_plan *plan)
{
    HW_SCOPED(hw_elf_close) struct hw_elf elf = {0};
    HW_TRY(hw_elf_parse(plan->binary->path, plan->file->data, plan->file->size, &elf));
    uint64_t words[HW_MAX_BUILD_ID / 8] = {hw_hash(plan->file->data, plan->file->size)};
    for (size_t i = 1; i < HW_COUNT(words); i++)
        words[i] = hw_hash(words, i * sizeof *words);
    memcpy(plan->file->data + elf.build_id_offset, words, elf.build_id.size);
    return NULL;
}

// Sections that were moved to the new segment take their place among the new ones.
static hw_error *number_sections(struct hw_plan *plan, uint16_t *index_of)
{
    HW_EACH (section, &plan->sections) {
        uint64_t position = (uint64_t)(section - plan->sections.at);
        if (position && !(section->header.sh_flags & SHF_ALLOC))
            section->rank = INT64_MAX + position;
        else
            section->rank = section->header.sh_addr >= plan->segment_address
                                ? section->header.sh_addr
                                : position;
    }
    HW_TRY(hw_sort_by(&plan->sections, rank));
    HW_EACH (section, &plan->sections)
        index_of[section->input] = section->input ? (uint16_t)(section - plan->sections.at) : 0;

    HW_EACH (section, &plan->sections) {
        Elf64_Shdr *header = &section->header;
        if (header->sh_link < plan->elf.section_count)
            header->sh_link = index_of[header->sh_link];
        if ((header->sh_flags & SHF_INFO_LINK || header->sh_type == SHT_RELA) &&
            header->sh_info < plan->elf.section_count)
            header->sh_info = index_of[header->sh_info];
    }
    return NULL;
}

static hw_error *add_section_names(struct hw_plan *plan)
{
    static const char own_name[] = ".shstrtab";
    HW_SCOPED(hw_buf_free) struct hw_buf names = {0};
    HW_EACH (section, &plan->sections) {
        section->header.sh_name = (uint32_t)names.size;
        hw_buf_put(&names, section->name, strlen(section->name) + 1);
    }
    Elf64_Shdr header = {(uint32_t)names.size, SHT_STRTAB, .sh_addralign = 1};
    hw_buf_put(&names, own_name, sizeof own_name);
    return hw_add_unloaded_section(plan, own_name, header, &names);
}

hw_error *hw_finish_file(struct hw_plan *plan)
{
    uint16_t *index_of = HW_NEED(hw_arena_new(&plan->arena, uint16_t, plan->elf.section_count));
    HW_TRY(number_sections(plan, index_of));
    HW_TRY(hw_add_symbols(plan, index_of));
    HW_TRY(add_section_names(plan));
    HW_EACH_OF (section, plan->sections.at + 1, plan->sections.count - 1) {
        if (section->header.sh_flags & SHF_ALLOC)
            continue;
        hw_align_file(plan, hw_section_alignment(&section->header));
        section->header.sh_offset = plan->file->size;
        hw_buf_put(plan->file, section->data, section->data ? section->header.sh_size : 0);
        section->data = NULL;
        free(HW_TAKE(section->owned));
    }
    hw_align_file(plan, 8);
    Elf64_Ehdr header = *plan->binary->header;
    header.e_phnum = (uint16_t)plan->segments.count;
    header.e_shoff = plan->file->size;
    header.e_shnum = (uint16_t)plan->sections.count;
    header.e_shstrndx = header.e_shnum - 1;
    HW_EACH (section, &plan->sections)
        hw_buf_put(plan->file, &section->header, sizeof section->header);
    HW_TRY(hw_buf_check(plan->file));
    memcpy(plan->file->data, &header, sizeof header);
    memcpy(plan->file->data + header.e_phoff, plan->segments.at,
           plan->segments.count * sizeof *plan->segments.at);
    return renew_build_id(plan);
}
