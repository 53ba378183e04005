#include "rewrite/debug/debug.h"

#include "dwarf/separate.h"
#include "rewrite/debug/update.h"

// An output that takes its input's name must not take the place of the input's debug file too.
hw_error *hw_debug_file_plan(struct hw_debug_file *file, const struct hw_binary *input,
                             const char *output)
{
    if (hw_has_dwarf(input->elf))
        return NULL;
    if (input->debug_file)
        HW_TRY(hw_debug_file_open(input->debug_file, &file->source));
    else if (!hw_find_debug_file(input->elf, &file->source) &&
             !hw_elf_section_named(input->elf, HW_DEBUG_LINK))
        return NULL;
    if (!output)
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf path = {0};
    hw_buf_printf(&path, "%s.debug", output);
    HW_AUTO(hw_error_free)
    hw_error *clash =
        file->source.image ? hw_output_check_distinct(hw_buf_text(&path), file->source.path) : NULL;
    path.size = 0;
    hw_buf_printf(&path, "%s%s.debug", output, clash ? ".optimized" : "");
    file->path = HW_NEED(strdup(hw_buf_text(&path)));
    return hw_buf_check(&path);
}

// The debug file has the output's build-id, which depends on the link, and may not be made for
// years. So the link's checksum is chosen now, and the file is later made to have it.
static hw_error *add_link(struct hw_image *image, const char *name, const struct hw_buf *moves)
{
    HW_SCOPED(hw_buf_free) struct hw_buf link = {0};
    hw_buf_puts(&link, name);
    hw_buf_fill(&link, 0, 4 - link.size % 4);
    hw_buf_integer(&link, hw_hash(moves->data, moves->size), 4);
    return hw_image_add_unloaded(image, HW_DEBUG_LINK,
                                 (Elf64_Shdr){0, SHT_PROGBITS, .sh_addralign = 4}, &link);
}

hw_error *hw_add_debug_info(struct hw_image *image, const struct hw_address_map *map,
                            const struct hw_debug_file *file, const struct hw_env *env)
{
    const struct hw_elf *input = image->input;
    HW_SCOPED(hw_moves_free) struct hw_moves moves = {0};
    HW_TRY(hw_moves_from_map(&moves, map));
    hw_image_drop(image, HW_DEBUG_LINK); // it leads to a description without the copies
    if (hw_has_dwarf(input) || hw_elf_section_named(input, ".debug_frame")) {
        HW_TRY(hw_moves_index(&moves));
        HW_TRY(hw_update_dwarf(image, input, input->path, &moves, env));
    }
    if (hw_has_dwarf(input))
        return NULL;
    HW_SCOPED(hw_buf_free) struct hw_buf section = {0};
    hw_moves_write(&moves, &section);
    if (file->path)
        HW_TRY(add_link(image, basename(file->path), &section));
    return hw_image_add_unloaded(image, HW_MOVES_SECTION,
                                 (Elf64_Shdr){0, SHT_PROGBITS, .sh_addralign = 1}, &section);
}
