// The section is a version byte; the size of the build-id in a byte, and the build-id; the path and
// a NUL; a byte that is 1 if calls were inlined; the number of pairs; and each pair as its
// distances from the one before, in LEB128.
#include "program/provenance.h"

#include "base/cursor.h"
#include "base/sort.h"
#include "program/bat.h"

enum { VERSION = 1 };

bool hw_is_our_output(const struct hw_binary *binary)
{
    return hw_section_of_copies(binary->elf) && !hw_section_named(binary, HW_COUNTING_SECTION);
}

void hw_provenance_write(const struct hw_provenance *provenance, struct hw_buf *section)
{
    hw_buf_integer(section, VERSION, 1);
    hw_buf_integer(section, provenance->build_id.size, 1);
    hw_buf_put(section, provenance->build_id.bytes, provenance->build_id.size);
    hw_buf_put(section, provenance->path, strlen(provenance->path) + 1);
    hw_buf_integer(section, provenance->has_inlined_calls, 1);
    hw_buf_uleb(section, provenance->pairs.count);
    struct hw_address_pair last = {provenance->start};
    HW_EACH (pair, &provenance->pairs) {
        hw_buf_uleb(section, pair->output - last.output);
        hw_buf_sleb(section, (int64_t)(pair->input - last.input));
        last = *pair;
    }
}

static hw_error *parse(const struct hw_binary *output, const struct hw_section *section,
                       struct hw_provenance *provenance)
{
    struct hw_cursor cursor = hw_cursor_over(section->data, section->size);
    if (hw_cursor_u8(&cursor) > VERSION)
        return hw_fail(HW_ERR_UNSUPPORTED, "%s was optimized by a newer hotweld", output->path);
    uint8_t id_size = hw_cursor_u8(&cursor);
    const uint8_t *id = hw_cursor_bytes(&cursor, id_size);
    provenance->path = hw_cursor_string(&cursor);
    provenance->has_inlined_calls = hw_cursor_u8(&cursor);
    struct hw_address_pair pair = {provenance->start};
    bool is_sound = id_size <= HW_MAX_BUILD_ID;
    for (uint64_t left = hw_cursor_uleb(&cursor); left && is_sound && !cursor.failed; left--) {
        uint64_t distance = hw_cursor_uleb(&cursor);
        is_sound = distance <= provenance->end - pair.output;
        pair.output += distance;
        pair.input += (uint64_t)hw_cursor_sleb(&cursor);
        HW_TRY(hw_vec_push(&provenance->pairs, pair));
    }
    if (!is_sound || cursor.failed)
        return hw_fail(HW_ERR_FORMAT, "%s: " HW_PROVENANCE_SECTION " is damaged at offset 0x%zx",
                       output->path, cursor.offset);
    provenance->build_id.size = id_size;
    memcpy(provenance->build_id.bytes, id, id_size);
    return NULL;
}

// An entry that leads back within its block is that of a jump which the input does not have.
static hw_error *add_copy(const struct hw_bat_fragment *copy, uint64_t original,
                          struct hw_provenance *provenance)
{
    uint32_t last = 0;
    HW_EACH_OF (entry, copy->entries, copy->entry_count) {
        if (entry->block == HW_NONE && entry->input_offset <= last)
            continue;
        last = entry->input_offset;
        HW_TRY(hw_vec_push(&provenance->pairs,
                           {copy->address + entry->output_offset, original + last}));
    }
    return NULL;
}

// Outputs of hotweld 0.1 have only BAT, to which each original is the cold fragment of its copy.
static hw_error *derive_from_bat(const struct hw_binary *output, struct hw_provenance *provenance)
{
    if (!hw_section_named(output, HW_BAT_SECTION))
        return hw_fail(HW_ERR_UNSUPPORTED,
                       "%s is optimized, and its " HW_BAT_SECTION
                       ", which leads back to its input, has been stripped",
                       output->path);
    HW_SCOPED(hw_bat_free) struct hw_bat bat = {0};
    HW_TRY(hw_bat_read(output, &bat));
    HW_EACH (fragment, &bat.fragments)
        if (fragment->parent != HW_NONE)
            HW_TRY(add_copy(&bat.fragments.at[fragment->parent], fragment->address, provenance));
    return hw_sort_by(&provenance->pairs, output);
}

hw_error *hw_provenance_read(const struct hw_binary *output, struct hw_provenance *provenance)
{
    const struct hw_section *code = hw_section_of_copies(output->elf);
    const struct hw_section *section = hw_section_named(output, HW_PROVENANCE_SECTION);
    provenance->start = code->address;
    provenance->end = code->address + code->size;
    return section && section->data ? parse(output, section, provenance)
                                    : derive_from_bat(output, provenance);
}

// Without a build-id: an output keeps the input's unwind tables, which spell out every function.
bool hw_is_made_from(const struct hw_binary *output, const struct hw_provenance *provenance,
                     const struct hw_binary *input)
{
    if (input->is_rewritten)
        return false;
    if (provenance->build_id.size)
        return hw_build_id_matches(&input->build_id, &provenance->build_id);
    const struct hw_section *text = hw_section_named(input, ".text");
    const struct hw_section *kept =
        hw_section_named(output, HW_ORIGINAL_SECTION) ?: hw_section_named(output, ".text");
    const struct hw_section *frames = hw_section_named(input, ".eh_frame");
    if (!text || !kept || text->address != kept->address || text->size != kept->size)
        return false;
    if (!frames || !frames->data)
        return true;
    struct hw_code bytes = hw_binary_bytes(output, frames->address);
    return bytes.size == frames->size && memcmp(bytes.bytes, frames->data, frames->size) == 0;
}
