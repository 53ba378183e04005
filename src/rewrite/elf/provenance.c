// Writes what the output remembers of its input.
#include "program/provenance.h"

#include "program/bat.h"
#include "rewrite/elf/tables.h"

static hw_error *add_copy(const struct hw_copy *copy, struct hw_provenance *provenance)
{
    size_t next = 0;
    HW_EACH (insn, &copy->insns) {
        uint64_t output = copy->address + insn->offset;
        for (; next < copy->blocks.count && copy->blocks.at[next].offset <= insn->offset; next++)
            HW_TRY(hw_vec_push(&provenance->pairs, {output, copy->blocks.at[next].input}));
        provenance->has_inlined_calls |= insn->inlined != 0;
        struct hw_address_pair pair = {output, hw_copied_input(copy, insn)};
        if ((insn->role == HW_ROLE_TRANSFER || insn->role == HW_ROLE_GUARDED) &&
            memcmp(hw_vec_last(&provenance->pairs), &pair, sizeof pair) != 0)
            HW_TRY(hw_vec_push(&provenance->pairs, pair));
    }
    return NULL;
}

hw_error *hw_put_provenance(struct hw_image *image, const struct hw_address_map *map)
{
    HW_SCOPED(hw_provenance_free)
    struct hw_provenance provenance = {map->binary->path, map->binary->build_id,
                                       .start =
                                           hw_image_section(image, HW_HOT_SECTION)->header.sh_addr};
    HW_EACH (copy, &map->copies)
        HW_TRY(add_copy(copy, &provenance));
    uint64_t start = hw_image_next_address(image);
    hw_provenance_write(&provenance, &image->file);
    HW_TRY(hw_buf_check(&image->file));
    return hw_image_add_loaded(image, HW_PROVENANCE_SECTION, 0, start, 1);
}
