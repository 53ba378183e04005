// A debug file has the headers and the notes of the output, and all else from the input's.
#include "rewrite/debug/debug_file.h"

#include "base/remedy.h"
#include "dwarf/separate.h"
#include "program/bat.h"
#include "rewrite/debug/update.h"
#include "rewrite/elf/symbol_table.h"

#include <libdeflate.h>
#include <stdio.h>
#include <sys/stat.h>

// Loaded sections keep their numbers, and all but notes lose their contents.
static hw_error *add_loaded_sections(struct hw_image *image, const struct hw_elf *output)
{
    HW_EACH_OF (section, output->sections + 1, output->section_count - 1) {
        Elf64_Shdr header = *section->header;
        if (!(header.sh_flags & SHF_ALLOC))
            continue;
        header.sh_offset = hw_image_align(image, 8);
        header.sh_link = header.sh_info = 0;
        header.sh_flags &= ~(uint64_t)(SHF_INFO_LINK | SHF_LINK_ORDER);
        if (header.sh_type == SHT_NOTE)
            hw_buf_put(&image->file, section->data, section->size);
        else
            header.sh_type = SHT_NOBITS;
        HW_TRY(hw_vec_push(&image->sections, {section->name, header}));
    }
    return NULL;
}

// As eu-strip leaves them, but that notes lead to their new places.
static hw_error *add_segments(struct hw_image *image, const struct hw_elf *output)
{
    HW_TRY(hw_vec_append(&image->segments, output->segments, output->segment_count));
    HW_EACH (segment, &image->segments) {
        segment->p_filesz = 0;
        HW_EACH (section, &image->sections) {
            if (segment->p_type == PT_NOTE && section->header.sh_type == SHT_NOTE &&
                section->header.sh_addr == segment->p_vaddr) {
                segment->p_offset = section->header.sh_offset;
                segment->p_filesz = segment->p_memsz;
            }
        }
    }
    return NULL;
}

// A relative path would not hold from the new file's place.
static hw_error *relink_alt_file(struct hw_image *image, const struct hw_elf *source)
{
    HW_SCOPED(hw_elf_close) struct hw_elf alt = {0};
    HW_AUTO(free) char *path = hw_find_alt_file(source, &alt) ? realpath(alt.path, NULL) : NULL;
    if (!path)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf link = {0};
    hw_buf_put(&link, path, strlen(path) + 1);
    hw_buf_put(&link, alt.build_id.bytes, alt.build_id.size);
    return hw_image_add_unloaded(image, HW_ALT_LINK,
                                 (Elf64_Shdr){0, SHT_PROGBITS, .sh_addralign = 1}, &link);
}

static hw_error *add_debug_sections(struct hw_image *image, const struct hw_elf *source)
{
    HW_EACH_OF (section, source->sections, source->section_count)
        if (section->data && !(section->header->sh_flags & SHF_ALLOC) &&
            section->header->sh_type == SHT_PROGBITS &&
            (strstr(section->name, "debug_") || strcmp(section->name, HW_ALT_LINK) == 0))
            HW_TRY(hw_vec_push(&image->sections, {section->name, *section->header, section->data}));
    return relink_alt_file(image, source);
}

// The number that the loaded section like `model` has in the image, or 0.
static uint16_t section_like(const struct hw_image *image, const struct hw_section *model)
{
    HW_EACH (section, &image->sections)
        if (section->header.sh_flags & model->header->sh_flags & SHF_ALLOC &&
            section->header.sh_addr == model->address && section->header.sh_size == model->size)
            return (uint16_t)(section - image->sections.at);
    return 0;
}

static hw_error *add_symbols(struct hw_image *image, const struct hw_elf *source,
                             const struct hw_section *copies, const struct hw_moves *moves)
{
    struct hw_symtab symbols;
    HW_TRY(hw_elf_symtab(source, SHT_SYMTAB, &symbols));
    if (symbols.count == 0)
        return NULL;
    HW_EACH_OF (section, source->sections, source->section_count)
        HW_TRY(hw_vec_push(&image->index_of, section_like(image, section)));
    uint16_t hot = copies ? section_like(image, copies) : 0;
    HW_SCOPED(hw_symbol_table_free) struct hw_symbol_table table = {0};
    HW_EACH_OF (entry, symbols.entries + 1, symbols.count - 1) {
        Elf64_Sym symbol = *entry;
        const char *name = hw_symtab_name(&symbols, entry);
        bool has_section = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < image->index_of.count;
        if (has_section && !(symbol.st_shndx = image->index_of.at[symbol.st_shndx]))
            continue;
        uint8_t type = ELF64_ST_TYPE(symbol.st_info);
        const struct hw_moved_func *func = hw_moved_func_at(moves, symbol.st_value);
        if (hot && func && func->input == symbol.st_value &&
            (type == STT_FUNC || type == STT_GNU_IFUNC)) {
            Elf64_Sym original = symbol;
            original.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
            hw_symbol_table_put(&table, original, name, HW_ORIGINAL_SUFFIX);
            symbol.st_shndx = hot;
            symbol.st_value = func->output;
            symbol.st_size = func->output_size;
        }
        hw_symbol_table_put(&table, symbol, name, "");
    }
    return hw_symbol_table_finish(&table, image);
}

// Appends the four bytes that give the file the checksum that the link names: the CRC's register
// is run backward over them from the result.
static void meet_checksum(struct hw_buf *file, const struct hw_section *link)
{
    const uint32_t polynomial = 0xedb88320;
    if (!link || !link->data || link->size < sizeof(uint32_t))
        return;
    uint32_t state = ~hw_load32(link->data + link->size - sizeof state);
    for (int bit = 0; bit < 32; bit++)
        state = state >> 31 ? (state ^ polynomial) << 1 | 1 : state << 1;
    hw_buf_integer(file, state ^ ~libdeflate_crc32(0, file->data, file->size), sizeof state);
}

// Tools that strip a file may give it another link, or none.
static hw_error *name_after_link(struct hw_debug_file *file, const struct hw_elf *output)
{
    const struct hw_section *link = hw_elf_section_named(output, HW_DEBUG_LINK);
    struct hw_cursor cursor = link ? hw_cursor_over(link->data, link->size) : (struct hw_cursor){0};
    const char *name = basename(hw_cursor_string(&cursor));
    if (asprintf(&file->name, "%s%s", *name ? name : basename(output->path),
                 *name ? "" : ".debug") >= 0)
        return NULL;
    file->name = NULL;
    return hw_out_of_memory();
}

hw_error *hw_debug_file_find_source(struct hw_debug_file *file, const struct hw_elf *output,
                                    const char *given)
{
    if (!hw_elf_section_named(output, HW_MOVES_SECTION))
        return hw_fail(HW_ERR_UNSUPPORTED, "%s has no " HW_MOVES_SECTION ": %s", output->path,
                       !hw_section_of_copies(output) ? "hotweld has not optimized it"
                       : hw_has_dwarf(output)        ? "it holds its own debug information"
                                                     : "optimize its input again");
    HW_SCOPED(hw_moves_free) struct hw_moves moves = {0};
    HW_TRY(hw_moves_read(&moves, output));
    const struct hw_elf input = {output->path, .build_id = moves.input_id};
    if (given)
        HW_TRY(hw_debug_file_open(given, &file->source));
    else if (!hw_find_debug_file(&input, &file->source))
        return hw_suggest(
            HW_REMEDY_DEBUG_FILE,
            hw_fail(HW_ERR_MISMATCH,
                    "%s was made from build-id '%s', for which no debug file is installed",
                    output->path, hw_build_id_text(&input.build_id).text));
    if (memcmp(&input.build_id, &file->source.build_id, sizeof input.build_id) != 0)
        return hw_fail(HW_ERR_MISMATCH, "%s has build-id '%s', but %s was made from '%s'", given,
                       hw_build_id_text(&file->source.build_id).text, output->path,
                       hw_build_id_text(&input.build_id).text);
    if (!hw_has_dwarf(&file->source) && !hw_elf_section_of_type(&file->source, SHT_SYMTAB))
        return hw_fail(HW_ERR_FORMAT, "%s has neither DWARF nor symbols", file->source.path);
    return NULL;
}

hw_error *hw_debug_file_make(struct hw_debug_file *file, const struct hw_elf *output,
                             const char *program, const struct hw_env *env)
{
    const struct hw_elf *source = &file->source;
    HW_SCOPED(hw_moves_free) struct hw_moves moves = {0};
    HW_TRY(hw_moves_read(&moves, output));

    HW_SCOPED(hw_image_free) struct hw_image image = {source, *output->header};
    image.header.e_phoff = sizeof image.header;
    hw_buf_fill(&image.file, 0, sizeof image.header + output->segment_count * sizeof(Elf64_Phdr));
    HW_TRY(hw_vec_push(&image.sections, {""}));
    HW_TRY(add_loaded_sections(&image, output));
    HW_TRY(add_segments(&image, output));
    HW_TRY(add_debug_sections(&image, source));
    HW_TRY(hw_update_dwarf(&image, source, program, &moves, env));
    HW_TRY(add_symbols(&image, source, hw_section_of_copies(output), &moves));
    HW_TRY(hw_image_put_sections(&image));
    meet_checksum(&image.file, hw_elf_section_named(output, HW_DEBUG_LINK));
    file->id = output->build_id;
    file->contents = image.file;
    image.file = (struct hw_buf){0};
    HW_TRY(name_after_link(file, output));
    return hw_buf_check(&file->contents);
}

// Those may read it who may read `source`.
static hw_error *save(const char *path, const void *data, size_t size, const struct hw_elf *source)
{
    HW_AUTO(hw_output_close) struct hw_output *output = NULL;
    HW_TRY(hw_output_open(path, source->mode & S_IROTH ? 0666 : HW_OWNER_ONLY, &output));
    HW_TRY(hw_output_write(output, data, size));
    return hw_output_commit(output);
}

hw_error *hw_debug_file_save(struct hw_debug_file *file, const char *binary, const char *path)
{
    HW_SCOPED(hw_buf_free) struct hw_buf beside = {0};
    hw_buf_printf(&beside, "%.*s%s", (int)(basename(binary) - binary), binary, file->name);
    file->path = HW_NEED(strdup(path ?: hw_buf_text(&beside)));
    HW_TRY(hw_buf_check(&beside));
    HW_TRY(hw_output_check_distinct(file->path, file->source.path));
    HW_TRY(hw_output_check_distinct(file->path, binary));
    return save(file->path, file->contents.data, file->contents.size, &file->source);
}

hw_error *hw_copy_split_package(const char *input, const struct hw_output *output)
{
    HW_SCOPED(hw_buf_free) struct hw_buf from = {0};
    HW_SCOPED(hw_buf_free) struct hw_buf to = {0};
    hw_buf_printf(&from, "%s.dwp", input);
    hw_buf_printf(&to, "%s.dwp", output->name);
    HW_TRY(hw_buf_check(&from) ?: hw_buf_check(&to));
    HW_SCOPED(hw_elf_close) struct hw_elf package = {0};
    HW_AUTO(hw_error_free)
    hw_error *needless = hw_debug_file_open(hw_buf_text(&from), &package)
                             ?: hw_output_check_distinct(hw_buf_text(&to), package.path);
    return needless || !output->temporary
               ? NULL
               : save(hw_buf_text(&to), package.image, package.size, &package);
}

void hw_debug_file_free(struct hw_debug_file *file)
{
    hw_elf_close(&file->source);
    free(file->name);
    free(file->path);
    hw_buf_free(&file->contents);
}
