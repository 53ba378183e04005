// Writes the unwind tables: an LSDA and an FDE for each copy, and an index.
//
// Debuggers and profilers read the one section named .eh_frame, so the input's records are repeated
// in it. The old section stays loaded under another name: a static program registers it by address.
#include "base/map.h"
#include "rewrite/backend.h"
#include "rewrite/elf/tables.h"
#include "rewrite/unwind/cfi.h"
#include "rewrite/unwind/except_table.h"

#include <dwarf.h>

// The exception table of a copy.
struct moved_table {
    const struct hw_copy *copy;
    struct hw_except_table table;
    struct hw_lsda moved;
    struct hw_fde stubs;
    struct hw_buf stub_cfi;
};

struct moved_frame {
    struct hw_buf cfi;
    uint64_t lsda;
};

struct index_entry {
    uint64_t code, fde;
};

struct frame_writer {
    const struct hw_address_map *map;
    struct hw_image *image;
    HW_VEC(struct moved_frame) frames; // by copy
    HW_VEC(struct moved_table) tables;
    const struct hw_elf *source; // of the records that are being written
    struct hw_map cies;          // from the bytes of an old one to an offset in the new segment
    HW_VEC(struct index_entry) index;
};

static void frame_writer_free(struct frame_writer *writer)
{
    HW_EACH (table, &writer->tables) {
        hw_except_table_free(&table->table);
        hw_lsda_free(&table->moved);
        hw_buf_free(&table->stub_cfi);
    }
    hw_vec_free(&writer->tables);
    HW_EACH (frame, &writer->frames)
        hw_buf_free(&frame->cfi);
    hw_vec_free(&writer->frames);
    hw_map_free(&writer->cies);
    hw_vec_free(&writer->index);
}

static hw_error *translate_cfi(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct frame_writer *writer = context;
    const struct hw_address_map *map = writer->map;
    const struct hw_copy *copy = &map->copies.at[index];
    struct hw_buf *out = &writer->frames.at[index].cfi;
    if (!hw_original_fde(map, copy))
        return NULL;
    struct hw_frame frame;
    HW_SCOPED(hw_cfi_free) struct hw_cfi cfi = {0};
    HW_TRY(hw_frame_read(map->binary->elf, hw_original_fde(map, copy), &frame));
    HW_TRY(hw_cfi_read(&cfi, &frame));

    const struct hw_cfi_row *current = &cfi.initial, *original = NULL;
    struct hw_cfi_row deepened[2];
    uint32_t offset = 0, stack_pointer = hw_backend_of(map->binary->arch)->stack_pointer;
    HW_EACH (insn, &copy->insns) {
        original = hw_cfi_row_near(&cfi, original, insn->origin);
        const struct hw_cfi_row *row =
            hw_cfi_deepen(original, stack_pointer, insn->depth, &deepened[current == deepened]);
        if (row != current && !hw_cfi_rows_agree(&cfi, current, &cfi, row)) {
            hw_cfi_put_change(out, &cfi, insn->offset - offset, current, row);
            offset = insn->offset;
        }
        current = row;
    }
    return hw_buf_check(out);
}

// The landing pads are still those of the input.
static hw_error *move_sites(const struct hw_address_map *map, struct moved_table *table)
{
    const struct hw_copy *copy = table->copy;
    HW_TRY(hw_except_table_read(&table->table, map->binary, hw_original_fde(map, copy)));
    const struct hw_call_site *previous = NULL;
    HW_EACH (insn, &copy->insns) {
        const struct hw_call_site *site =
            hw_except_table_site(&table->table, copy->original.address + insn->origin);
        uint64_t address = copy->address + insn->offset;
        if (site && site != previous)
            HW_TRY(hw_vec_push(&table->moved.sites, {address, 0, site->landing_pad, site->action}));
        if (site)
            hw_vec_last(&table->moved.sites)->end = address + insn->size;
        previous = site;
    }
    return NULL;
}

// A landing pad counts forward from the start of its function. One that lies below the copy, as
// those in the original do, is reached through a stub above all copies.
static hw_error *move_landing_pads(const struct hw_address_map *map, struct hw_image *image,
                                   struct moved_table *table)
{
    const struct hw_copy *copy = table->copy;
    struct hw_frame frame;
    HW_SCOPED(hw_cfi_free) struct hw_cfi cfi = {0};
    HW_SCOPED(hw_map_free) struct hw_map stub_of = {0};
    HW_TRY(hw_frame_read(map->binary->elf, hw_original_fde(map, copy), &frame));
    HW_TRY(hw_cfi_read(&cfi, &frame));
    const struct hw_cfi_row *current = &cfi.initial;
    uint32_t last = 0;
    table->stubs.address = hw_image_next_address(image);
    HW_EACH (site, &table->moved.sites) {
        uint64_t pad = site->landing_pad, origin = pad - copy->original.address;
        site->landing_pad = hw_map_forward(map, pad);
        if (pad == 0 || site->landing_pad > copy->address)
            continue;
        uint32_t stub = table->stubs.size;
        HW_TRY(hw_map_add(&stub_of, pad, &stub));
        if (stub == table->stubs.size) {
            hw_backend_of(map->binary->arch)
                ->put_landing_pad(map->binary, &image->file, hw_image_next_address(image),
                                  site->landing_pad);
            if (origin >=
                copy->original.size) // in another part of the function, with the same frame
                origin = hw_copied_insn_at(copy, site->end - 1 - copy->address)->origin;
            const struct hw_cfi_row *row = hw_cfi_row_at(&cfi, (uint32_t)origin);
            hw_cfi_put_change(&table->stub_cfi, &cfi, stub - last, current, row);
            current = row;
            last = stub;
            table->stubs.size = (uint32_t)(hw_image_next_address(image) - table->stubs.address);
        }
        site->landing_pad = table->stubs.address + stub;
    }
    return hw_buf_check(&table->stub_cfi);
}

static hw_error *add_unless_empty(struct hw_image *image, const char *name, uint64_t flags,
                                  uint64_t start)
{
    return hw_image_next_address(image) == start
               ? NULL
               : hw_image_add_loaded(image, name, flags, start, 4);
}

static hw_error *put_except_tables(struct frame_writer *writer)
{
    const struct hw_address_map *map = writer->map;
    struct hw_image *image = writer->image;
    uint64_t start = hw_image_align(image, 4);
    HW_EACH (copy, &map->copies) {
        if (!hw_original_fde(map, copy) || !hw_original_fde(map, copy)->lsda)
            continue;
        HW_TRY(hw_vec_push(&writer->tables, {copy}));
        HW_TRY(move_sites(map, hw_vec_last(&writer->tables)));
        HW_TRY(move_landing_pads(map, image, hw_vec_last(&writer->tables)));
    }
    HW_TRY(add_unless_empty(image, ".hotweld.landing_pads", SHF_EXECINSTR, start));
    start = hw_image_align(image, 4);
    HW_EACH (table, &writer->tables)
        HW_TRY(hw_except_table_write(&table->table, &table->moved, table->copy->address, image,
                                     &writer->frames.at[table->copy - map->copies.at].lsda));
    return add_unless_empty(image, ".hotweld.except_table", 0, start);
}

// Only the unwinder reads the pointers in .eh_frame, and each one takes this encoding.
static uint8_t near_encoding(uint8_t old)
{
    return (old & DW_EH_PE_indirect) | DW_EH_PE_pcrel | DW_EH_PE_sdata4;
}

static void put_near_pointer(struct hw_image *image, uint64_t pointer)
{
    hw_buf_integer(&image->file, pointer ? pointer - hw_image_next_address(image) : 0, 4);
}

static size_t begin_record(struct hw_buf *out)
{
    hw_buf_integer(out, 0, 4);
    return out->size;
}

static hw_error *end_record(struct hw_buf *out, size_t start)
{
    hw_buf_fill(out, DW_CFA_nop, -out->size % 4);
    HW_TRY(hw_buf_check(out));
    uint32_t size = (uint32_t)(out->size - start);
    memcpy(out->data + start - sizeof size, &size, sizeof size);
    return NULL;
}

static hw_error *put_cie(struct hw_image *image, const struct hw_frame *frame)
{
    const struct hw_cie *cie = &frame->cie;
    struct hw_buf *out = &image->file;
    bool has_personality = cie->personality_encoding != DW_EH_PE_omit,
         has_lsda = cie->lsda_encoding != DW_EH_PE_omit;
    size_t start = begin_record(out);
    hw_buf_integer(out, 0, 4);
    hw_buf_integer(out, 1, 1); // the version
    hw_buf_printf(out, "z%s%sR", has_personality ? "P" : "", has_lsda ? "L" : "");
    for (const char *letter = "SBG"; *letter; letter++) // those that have no data
        hw_buf_put(out, letter, strchr(cie->augmentation, *letter) != NULL);
    hw_buf_putc(out, '\0');
    hw_buf_uleb(out, cie->code_alignment);
    hw_buf_sleb(out, cie->data_alignment);
    hw_buf_integer(out, cie->return_register, 1);
    hw_buf_uleb(out, 5u * has_personality + has_lsda + 1);
    if (has_personality) {
        hw_buf_integer(out, near_encoding(cie->personality_encoding), 1);
        put_near_pointer(image, cie->personality);
    }
    if (has_lsda)
        hw_buf_integer(out, near_encoding(cie->lsda_encoding), 1);
    hw_buf_integer(out, near_encoding(cie->fde_encoding), 1);
    hw_buf_put(out, frame->instructions.data + cie->instructions, cie->end - cie->instructions);
    return end_record(out, start);
}

// Writes `fde` with the CIE of `model`, and with its instructions too unless `instructions` has
// others.
static hw_error *put_fde(struct frame_writer *writer, const struct hw_fde *model,
                         const struct hw_fde *fde, const struct hw_buf *instructions)
{
    struct hw_image *image = writer->image;
    struct hw_buf *out = &image->file;
    struct hw_frame frame;
    HW_TRY(hw_frame_read(writer->source, model, &frame));
    uint32_t here = (uint32_t)(out->size - image->code_offset), cie = here;
    HW_TRY(hw_map_add(&writer->cies, (uintptr_t)frame.instructions.data + frame.cie.offset, &cie));
    if (cie == here)
        HW_TRY(put_cie(image, &frame));

    HW_TRY(hw_vec_push(&writer->index, {fde->address, hw_image_next_address(image)}));
    size_t start = begin_record(out);
    hw_buf_integer(out, start - image->code_offset - cie, 4);
    put_near_pointer(image, fde->address);
    hw_buf_integer(out, fde->size, 4);
    hw_buf_uleb(out, frame.cie.lsda_encoding == DW_EH_PE_omit ? 0 : 4);
    if (frame.cie.lsda_encoding != DW_EH_PE_omit)
        put_near_pointer(image, fde->lsda);
    if (instructions)
        hw_buf_put(out, instructions->data, instructions->size);
    else
        hw_buf_put(out, frame.instructions.data + frame.instructions.offset,
                   hw_cursor_left(&frame.instructions));
    return end_record(out, start);
}

static hw_error *put_guest_fdes(struct frame_writer *writer)
{
    struct hw_guest guest = writer->map->guest;
    if (!guest.binary)
        return NULL;
    writer->source = guest.binary->elf;
    HW_EACH (fde, &guest.binary->fdes)
        HW_TRY(
            put_fde(writer, fde, &(struct hw_fde){fde->address + guest.bias, 0, fde->size}, NULL));
    writer->source = writer->image->input;
    return NULL;
}

// The records were written in the order of their addresses, which is the one that the index needs.
static hw_error *put_index(const struct frame_writer *writer, uint64_t frames)
{
    struct hw_image *image = writer->image;
    const uint8_t header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                              DW_EH_PE_datarel | DW_EH_PE_sdata4};
    uint64_t start = hw_image_align(image, 4);
    hw_buf_put(&image->file, header, sizeof header);
    put_near_pointer(image, frames);
    hw_buf_integer(&image->file, writer->index.count, 4);
    HW_EACH (entry, &writer->index) {
        hw_buf_integer(&image->file, entry->code - start, 4);
        hw_buf_integer(&image->file, entry->fde - start, 4);
    }
    return hw_image_add_loaded(image, ".eh_frame_hdr", 0, start, 4);
}

hw_error *hw_put_unwind_tables(struct hw_image *image, const struct hw_address_map *map,
                               const struct hw_env *env)
{
    if (!hw_image_section(image, ".eh_frame"))
        return NULL;
    HW_SCOPED(frame_writer_free) struct frame_writer writer = {map, image, .source = image->input};
    HW_TRY(hw_vec_resize(&writer.frames, map->copies.count));
    HW_TRY(hw_parallel_for_many(env, map->copies.count, translate_cfi, &writer));
    HW_TRY(put_except_tables(&writer));

    hw_image_retire(image, ".eh_frame", ".hotweld.old_frame");
    hw_image_retire(image, ".eh_frame_hdr", ".hotweld.old_frame_hdr");
    uint64_t start = hw_image_align(image, 8);
    HW_EACH (fde, &map->binary->fdes)
        HW_TRY(put_fde(&writer, fde, fde, NULL));
    HW_EACH (copy, &map->copies) {
        const struct moved_frame *frame = &writer.frames.at[copy - map->copies.at];
        if (hw_original_fde(map, copy))
            HW_TRY(put_fde(&writer, hw_original_fde(map, copy),
                           &(struct hw_fde){copy->address, frame->lsda, copy->size}, &frame->cfi));
    }
    HW_TRY(put_guest_fdes(&writer));
    HW_EACH (table, &writer.tables)
        if (table->stubs.size)
            HW_TRY(put_fde(&writer, hw_original_fde(map, table->copy), &table->stubs,
                           &table->stub_cfi));
    hw_buf_integer(&image->file, 0, 4);
    HW_TRY(hw_image_add_loaded(image, ".eh_frame", 0, start, 8));
    return put_index(&writer, start);
}
