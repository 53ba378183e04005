#include "rewrite/debug/debug.h"

#include "dwarf/separate.h"
#include "program/bat.h"
#include "rewrite/debug/update.h"

hw_error *hw_debug_file_plan(struct hw_debug_file *file, const struct hw_binary *input)
{
    if (hw_has_dwarf(input->elf))
        return NULL;
    if (input->debug_file)
        return hw_debug_file_open(input->debug_file, &file->source);
    hw_find_debug_file(input->elf, &file->source);
    return NULL;
}

// The debug file has the output's build-id, which depends on the link, and may not be made for
// years. So the link's checksum is chosen now, and the file is later made to have it. The name does
// not depend on the output's, and is not that of the input's debug file or of another layout's.
static hw_error *add_link(struct hw_image *image, const struct hw_buf *moves)
{
    uint32_t checksum = (uint32_t)hw_hash(moves->data, moves->size);
    HW_SCOPED(hw_buf_free) struct hw_buf link = {0};
    hw_buf_printf(&link, "%.200s.%08" PRIx32 ".debug", basename(image->input->path), checksum);
    hw_buf_fill(&link, 0, 4 - link.size % 4);
    hw_buf_integer(&link, checksum, sizeof checksum);
    return hw_image_add_unloaded(image, HW_DEBUG_LINK,
                                 (Elf64_Shdr){0, SHT_PROGBITS, .sh_addralign = 4}, &link);
}

static hw_error *prepare_debug_file(struct hw_image *image, const struct hw_moves *moves)
{
    HW_SCOPED(hw_buf_free) struct hw_buf section = {0};
    hw_moves_write(moves, &section);
    HW_TRY(add_link(image, &section));
    return hw_image_add_unloaded(image, HW_MOVES_SECTION,
                                 (Elf64_Shdr){0, SHT_PROGBITS, .sh_addralign = 1}, &section);
}

hw_error *hw_add_debug_info(struct hw_image *image, const struct hw_address_map *map,
                            const struct hw_cfgs *cfgs, const struct hw_env *env)
{
    const struct hw_elf *input = image->input;
    HW_SCOPED(hw_moves_free) struct hw_moves moves = {0};
    HW_TRY(hw_moves_from_map(&moves, map, cfgs));
    hw_image_drop(image, HW_DEBUG_LINK); // it leads to a description without the copies
    HW_TRY(hw_update_sframe(image, &moves, env));
    HW_TRY(hw_update_probes(image, map->binary, &moves, env));
    if (hw_has_dwarf(input) || hw_elf_section_named(input, ".debug_frame"))
        HW_TRY(hw_update_dwarf(image, input, input->path, &moves, env));
    return hw_has_dwarf(input) ? NULL : prepare_debug_file(image, &moves);
}

// Valgrind finds lines and inlined frames only within the one section of that name, which cannot
// span both: it takes the variables in between for code, and aborts. gdb places the symbols of
// .gnu_debugdata by the names of their sections.
void hw_name_copies_text(struct hw_image *image)
{
    struct hw_out_section *text = hw_image_section(image, ".text");
    if (!text || hw_image_section(image, ".gnu_debugdata"))
        return;
    hw_image_section(image, HW_HOT_SECTION)->name = text->name;
    text->name = HW_ORIGINAL_SECTION;
}
