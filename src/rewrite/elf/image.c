// The sections of the output, and the file around them. segments.c says where things are loaded.
#include "rewrite/elf/image.h"

#include "base/sort.h"
#include "program/probes.h"

enum { NEW_BUILD_ID_SIZE = 20, MAX_ALIGNMENT = 4096 };

hw_error *hw_image_add_loaded(struct hw_image *image, const char *name, uint64_t flags,
                              uint64_t start, uint64_t alignment)
{
    Elf64_Shdr header = {
        .sh_type = SHT_PROGBITS,
        .sh_flags = SHF_ALLOC | flags,
        .sh_addr = start,
        .sh_offset = start - image->code_address + image->code_offset,
        .sh_size = hw_image_next_address(image) - start,
        .sh_addralign = alignment,
    };
    return hw_vec_push(&image->sections, {name, header});
}

hw_error *hw_image_add_unloaded(struct hw_image *image, const char *name, Elf64_Shdr header,
                                struct hw_buf *data)
{
    HW_TRY(hw_buf_check(data));
    struct hw_out_section *section = hw_image_section(image, name);
    if (!section || section->header.sh_flags & SHF_ALLOC) {
        HW_TRY(hw_vec_push(&image->sections, {name}));
        section = hw_vec_last(&image->sections);
    }
    free(section->owned);
    section->header = header;
    section->header.sh_size = data->size;
    section->data = section->owned = data->data;
    *data = (struct hw_buf){0};
    return NULL;
}

struct hw_out_section *hw_image_section(const struct hw_image *image, const char *name)
{
    HW_EACH (section, &image->sections)
        if (strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

void hw_image_retire(struct hw_image *image, const char *name, const char *new_name)
{
    struct hw_out_section *section = hw_image_section(image, name);
    if (section) {
        section->name = new_name;
        section->header.sh_type = SHT_PROGBITS;
    }
}

void hw_image_drop(struct hw_image *image, const char *name)
{
    struct hw_out_section *section = hw_image_section(image, name);
    if (!section || section->header.sh_flags & SHF_ALLOC)
        return;
    free(section->owned);
    memmove(section, section + 1,
            (size_t)(hw_vec_last(&image->sections) - section) * sizeof *section);
    image->sections.count--;
}

// Symbols and names are written anew. Link-time relocations and whatever else is tied to the old
// symbols would be wrong.
static bool is_dropped(const struct hw_elf *input, const struct hw_section *section)
{
    const struct hw_section *symtab = hw_elf_section_of_type(input, SHT_SYMTAB);
    size_t index = (size_t)(section - input->sections);
    if (section->header->sh_flags & SHF_ALLOC)
        return false;
    return index == input->header->e_shstrndx ||
           (symtab && (section == symtab || index == symtab->header->sh_link ||
                       section->header->sh_link == symtab - input->sections));
}

// Pseudo probes count their addresses from symbols, so other tools would take them for the copies'.
static const char *name_in_output(const char *name)
{
    if (strcmp(name, ".pseudo_probe") == 0)
        return HW_ORIGINAL_PROBES;
    return strcmp(name, ".pseudo_probe_desc") == 0 ? HW_ORIGINAL_PROBES "_desc" : name;
}

hw_error *hw_image_begin(struct hw_image *image, const struct hw_elf *input)
{
    image->input = input;
    image->header = *input->header;
    uint64_t loaded = input->header->e_phoff + input->segment_count * sizeof(Elf64_Phdr);
    HW_EACH_OF (segment, input->segments, input->segment_count)
        if (segment->p_type == PT_LOAD && segment->p_filesz)
            loaded = HW_MAX(loaded, segment->p_offset + segment->p_filesz);
    HW_TRY(hw_vec_append(&image->segments, input->segments, input->segment_count));
    HW_TRY(hw_vec_push(&image->sections, {""}));
    size_t unloaded = 0;
    for (uint32_t i = 1; i < input->section_count; i++) {
        const struct hw_section *section = &input->sections[i];
        if (section->header->sh_flags & SHF_ALLOC && section->data)
            loaded = HW_MAX(loaded, section->header->sh_offset + section->size);
        else if (section->data && section->header->sh_type != SHT_RELA)
            unloaded += section->size;
        if (!is_dropped(input, section))
            HW_TRY(hw_vec_push(&image->sections, {name_in_output(section->name), *section->header,
                                                  section->data, i}));
    }
    hw_buf_room(&image->file, input->size + input->size / 2 + (4 << 20));
    hw_buf_put(&image->file, input->image, HW_MAX(loaded, sizeof image->header));
    // More than this follows. Its pages are asked for now, when other threads have work to do.
    for (size_t at = 0; at < HW_MIN(unloaded, input->size / 2) && !image->file.failed; at += 4096)
        image->file.data[image->file.size + at] = 0;
    return hw_buf_check(&image->file);
}

bool hw_image_set_dynamic(struct hw_image *image, int64_t tag, uint64_t value)
{
    const struct hw_section *dynamic = hw_elf_section_of_type(image->input, SHT_DYNAMIC);
    if (!dynamic || !(dynamic->header->sh_flags & SHF_ALLOC))
        return false;
    uint8_t *entries = hw_image_input(image, dynamic->header->sh_offset);
    const Elf64_Dyn entry = {tag, {value}};
    for (size_t at = 0; at + sizeof entry <= dynamic->size; at += sizeof entry) {
        int64_t found = (int64_t)hw_load64(entries + at);
        bool is_spare = found == DT_NULL && at + 2 * sizeof entry <= dynamic->size &&
                        hw_load64(entries + at + sizeof entry) == DT_NULL;
        if (found == tag || is_spare)
            memcpy(entries + at, &entry, sizeof entry);
        if (found == tag || found == DT_NULL)
            return found == tag || is_spare;
    }
    return false;
}

static hw_error *reserve_build_id(struct hw_image *image)
{
    const Elf64_Nhdr note = {sizeof ELF_NOTE_GNU, NEW_BUILD_ID_SIZE, NT_GNU_BUILD_ID};
    uint64_t start = hw_image_align(image, 4);
    hw_buf_put(&image->file, &note, sizeof note);
    hw_buf_put(&image->file, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU);
    hw_buf_fill(&image->file, 0, NEW_BUILD_ID_SIZE);
    HW_TRY(hw_image_add_loaded(image, ".note.gnu.build-id", 0, start, 4));
    hw_vec_last(&image->sections)->header.sh_type = SHT_NOTE;
    return NULL;
}

// The loaded sections come first, and those of the input keep their order.
static hw_error *number_sections(struct hw_image *image)
{
    HW_EACH_OF (section, image->sections.at + 1, image->sections.count - 1)
        section->rank = section->header.sh_flags & SHF_ALLOC ? 1 : 2;
    HW_TRY(hw_sort_by(&image->sections, rank));
    HW_TRY(hw_vec_resize(&image->index_of, image->input->section_count));
    HW_EACH (section, &image->sections)
        if (section->input)
            image->index_of.at[section->input] = (uint16_t)(section - image->sections.at);

    HW_EACH (section, &image->sections) {
        Elf64_Shdr *header = &section->header;
        if (header->sh_link < image->index_of.count)
            header->sh_link = image->index_of.at[header->sh_link];
        if ((header->sh_flags & SHF_INFO_LINK || header->sh_type == SHT_RELA) &&
            header->sh_info < image->index_of.count)
            header->sh_info = image->index_of.at[header->sh_info];
    }
    return NULL;
}

hw_error *hw_image_close_segments(struct hw_image *image)
{
    if (image->input->build_id.size == 0)
        HW_TRY(reserve_build_id(image));
    HW_TRY(hw_image_end_segments(image));
    return number_sections(image);
}

static hw_error *add_section_names(struct hw_image *image)
{
    static const char own_name[] = ".shstrtab";
    HW_SCOPED(hw_buf_free) struct hw_buf names = {0};
    HW_EACH (section, &image->sections) {
        section->header.sh_name = (uint32_t)names.size;
        hw_buf_put(&names, section->name, strlen(section->name) + 1);
    }
    Elf64_Shdr header = {(uint32_t)names.size, SHT_STRTAB, .sh_addralign = 1};
    hw_buf_put(&names, own_name, sizeof own_name);
    return hw_image_add_unloaded(image, own_name, header, &names);
}

// The new id is a hash of the whole file, with the old id still in it.
static hw_error *renew_build_id(struct hw_image *image)
{
    struct hw_buf *file = &image->file;
    HW_SCOPED(hw_elf_close) struct hw_elf elf = {0};
    HW_TRY(hw_elf_parse(image->input->path, file->data, file->size, &elf));
    uint64_t words[2 + HW_MAX_BUILD_ID / 8] = {
        hw_hash(file->data, image->hole_start),
        hw_hash(file->data + image->hole_end, file->size - image->hole_end),
    };
    for (size_t i = 2; i < HW_COUNT(words); i++)
        words[i] = hw_hash(words, i * sizeof *words);
    memcpy(file->data + elf.build_id_offset, words + 2, elf.build_id.size);
    return NULL;
}

void hw_patches_apply(char *bytes, size_t size, const struct hw_buf *patches)
{
    for (size_t at = 0; at < patches->size; at += 2 * sizeof(uint32_t)) {
        size_t place = hw_load32(patches->data + at);
        if (place + sizeof(uint32_t) <= size)
            memcpy(bytes + place, patches->data + at + sizeof(uint32_t), sizeof(uint32_t));
    }
}

static void free_contents(struct hw_out_section *section)
{
    section->data = NULL;
    free(HW_TAKE(section->owned));
    hw_buf_free(&section->added);
    hw_buf_free(&section->patches);
}

// Debug sections may be most of the input, and should not be in memory twice.
static void move_bytes(struct hw_image *image, const char *bytes, size_t size)
{
    enum { PIECE = 4 << 20 };
    for (size_t at = 0; at < size; at += PIECE) {
        hw_buf_put(&image->file, bytes + at, HW_MIN(size - at, PIECE));
        hw_elf_let_go(image->input, bytes + at, HW_MIN(size - at, PIECE));
    }
}

static void put_contents(struct hw_image *image, struct hw_out_section *section)
{
    struct hw_buf *file = &image->file;
    Elf64_Shdr *header = &section->header;
    header->sh_offset = file->size;
    move_bytes(image, section->data, section->data ? header->sh_size : 0);
    if (!file->failed)
        hw_patches_apply(file->data + header->sh_offset, header->sh_size, &section->patches);
    hw_buf_put(file, section->added.data, section->added.size);
    header->sh_size += section->added.size;
    free_contents(section);
}

hw_error *hw_image_put_sections(struct hw_image *image)
{
    struct hw_buf *file = &image->file;
    HW_TRY(add_section_names(image));
    HW_EACH_OF (section, image->sections.at + 1, image->sections.count - 1) {
        if (section->header.sh_flags & SHF_ALLOC)
            continue;
        uint64_t alignment = HW_MAX(section->header.sh_addralign, 1) | MAX_ALIGNMENT;
        hw_image_align(image, alignment & -alignment);
        put_contents(image, section);
    }
    hw_image_align(image, 8);
    Elf64_Ehdr *header = &image->header;
    header->e_phnum = (uint16_t)image->segments.count;
    header->e_shoff = file->size;
    header->e_shnum = (uint16_t)image->sections.count;
    header->e_shstrndx = header->e_shnum - 1;
    HW_EACH (section, &image->sections)
        hw_buf_put(file, &section->header, sizeof section->header);
    HW_TRY(hw_buf_check(file));
    memcpy(file->data, header, sizeof *header);
    memcpy(file->data + header->e_phoff, image->segments.at,
           image->segments.count * sizeof *image->segments.at);
    return NULL;
}

hw_error *hw_image_finish(struct hw_image *image)
{
    HW_TRY(hw_image_put_sections(image));
    return renew_build_id(image);
}

static hw_error *write_hole(struct hw_output *output, uint64_t size)
{
    static const char zeros[4096];
    if (output->temporary)
        return lseek(output->fd, (off_t)size, SEEK_CUR) < 0
                   ? hw_fail_errno("cannot write %s", output->name)
                   : NULL;
    for (; size > 0; size -= HW_MIN(size, sizeof zeros))
        HW_TRY(hw_output_write(output, zeros, HW_MIN(size, sizeof zeros)));
    return NULL;
}

// The disk starts on each piece at once. Whole huge pages in a write become such in the cache.
static hw_error *write_range(const struct hw_buf *file, uint64_t at, uint64_t end,
                             struct hw_output *output)
{
    enum { PIECE = 8 << 20 };
    for (uint64_t next; at < end; at = next) {
        next = HW_MIN(hw_align_up(at + 1, PIECE), end);
        HW_TRY(hw_output_write(output, file->data + at, next - at));
        hw_output_write_behind(output);
    }
    return NULL;
}

hw_error *hw_image_write(const struct hw_image *image, struct hw_output *output)
{
    HW_TRY(write_range(&image->file, 0, image->hole_start, output));
    HW_TRY(write_hole(output, image->hole_end - image->hole_start));
    return write_range(&image->file, image->hole_end, image->file.size, output);
}

void hw_image_free(struct hw_image *image)
{
    hw_vec_free(&image->segments);
    HW_EACH (section, &image->sections)
        free_contents(section);
    hw_vec_free(&image->sections);
    hw_vec_free(&image->index_of);
    hw_buf_free(&image->file);
}
