// What debug information for moved code is made from. An input is a debug file, an .sframe section,
// or else the .hotweld.moves of an output.
#include "base/cursor.h"
#include "fuzz.h"
#include "rewrite/debug/debug_file.h"
#include "rewrite/debug/update.h"

static void set_section(struct hw_elf *elf, const char *name, const void *data, size_t size)
{
    struct hw_section *section = (struct hw_section *)hw_elf_section_named(elf, name);
    section->data = data;
    section->size = size;
}

static hw_error *move_sframe(const struct hw_elf *output, const uint8_t *data, size_t size)
{
    HW_SCOPED(hw_elf_close) struct hw_elf input = {0};
    HW_SCOPED(hw_moves_free) struct hw_moves moves = {0};
    HW_SCOPED(hw_image_free) struct hw_image image = {0};
    must(hw_elf_open("described", &input));
    must(hw_moves_read(&moves, output));
    must(hw_image_begin(&image, &input));
    set_section(&input, ".sframe", data, size);
    must(hw_update_sframe(&image, &moves, &one_thread));
    return NULL;
}

static hw_error *fuzz(const uint8_t *data, size_t size)
{
    HW_SCOPED(hw_elf_close) struct hw_elf output = {0};
    HW_SCOPED(hw_debug_file_free) struct hw_debug_file file = {0};
    must(hw_elf_open("welded", &output));
    if (size >= 2 && memcmp(data, "\xe2\xde", 2) == 0)
        return move_sframe(&output, data, size);
    if (size >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0) {
        HW_TRY(hw_elf_parse("input", data, size, &file.source));
    } else {
        set_section(&output, HW_MOVES_SECTION, data, size);
        must(hw_elf_open("described", &file.source));
    }
    return hw_debug_file_make(&file, &output, "described", &one_thread);
}
