// Writes the unwind tables: an LSDA and an FDE for each copy, and an index.
//
// Debuggers and profilers read the one section named .eh_frame, so the input's records are repeated
// in it. The old section stays loaded under another name: a static program registers it by address.
#include "base/map.h"
#include "rewrite/plan.h"
#include "rewrite/unwind/cfi.h"
#include "rewrite/unwind/except_table.h"

#include <dwarf.h>

// What to add to an offset in the new segment's part of the file to get its address.
static uint64_t file_base(const struct hw_plan *plan)
{
    return plan->segment_address - plan->segment_offset;
}

static hw_error *translate_cfi(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_plan *plan = context;
    struct hw_body *body = &plan->bodies.at[index];
    if (!hw_body_moves(body) || !hw_body_fde(plan, body))
        return NULL;
    struct hw_frame frame;
    HW_SCOPED(hw_cfi_free) struct hw_cfi cfi = {0};
    HW_TRY(hw_frame_read(plan->binary->elf, hw_body_fde(plan, body), &frame));
    HW_TRY(hw_cfi_read(&cfi, &frame));

    const struct hw_cfi_row *current = &cfi.initial;
    uint32_t offset = 0;
    HW_EACH (step, &body->steps) {
        const struct hw_cfi_row *row = hw_cfi_row_at(&cfi, step->origin);
        if (row != current && !hw_cfi_rows_agree(&cfi, current, &cfi, row)) {
            hw_cfi_put_change(&body->cfi, &cfi, step->offset - offset, current, row);
            offset = step->offset;
        }
        current = row;
    }
    return hw_buf_check(&body->cfi);
}

static hw_error *put_lsda(struct hw_plan *plan, struct hw_body *body)
{
    HW_SCOPED(hw_except_table_free) struct hw_except_table table = {0};
    HW_SCOPED(hw_lsda_free) struct hw_lsda moved = {0};
    HW_TRY(hw_except_table_read(&table, plan->binary, hw_body_fde(plan, body)));
    const struct hw_call_site *previous = NULL;
    HW_EACH (step, &body->steps) {
        const struct hw_call_site *site =
            hw_except_table_site(&table, body->code.address + step->origin);
        uint64_t address = body->address + step->offset;
        if (site && site != previous) {
            uint64_t pad = hw_redirect(plan, site->landing_pad); // at distance 0 it would be none
            HW_TRY(hw_vec_push(
                &moved.sites,
                {address, 0, pad == body->address ? site->landing_pad : pad, site->action}));
        }
        if (site)
            hw_vec_last(&moved.sites)->end = address + step->size;
        previous = site;
    }
    body->lsda = hw_align_file(plan, 4);
    hw_except_table_write(&table, &moved, body->address, file_base(plan), plan->file);
    return NULL;
}

static hw_error *put_lsdas(struct hw_plan *plan)
{
    uint64_t start = hw_align_file(plan, 4);
    HW_EACH_MOVED (body, plan)
        if (hw_body_fde(plan, body) && hw_body_fde(plan, body)->lsda)
            HW_TRY(put_lsda(plan, body));
    return hw_next_address(plan) == start
               ? NULL
               : hw_add_loaded_section(plan, ".hotweld.except_table", 0, start, 4);
}

struct index_entry {
    uint64_t code, fde;
};

struct frame_writer {
    struct hw_plan *plan;
    struct hw_map cies; // from an offset in the old section to one in the new segment
    HW_VEC(struct index_entry) index;
};

static void frame_writer_free(struct frame_writer *writer)
{
    hw_map_free(&writer->cies);
    hw_vec_free(&writer->index);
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

static hw_error *put_cie(struct hw_plan *plan, const struct hw_frame *frame)
{
    const struct hw_cie *cie = &frame->cie;
    struct hw_buf *out = plan->file;
    bool has_personality = cie->personality_encoding != DW_EH_PE_omit,
         has_lsda = cie->lsda_encoding != DW_EH_PE_omit;
    size_t start = begin_record(out);
    hw_buf_integer(out, 0, 4);
    hw_buf_integer(out, 1, 1); // the version
    hw_buf_printf(out, "z%s%sR%s", has_personality ? "P" : "", has_lsda ? "L" : "",
                  cie->is_signal_frame ? "S" : "");
    hw_buf_putc(out, '\0');
    hw_buf_uleb(out, cie->code_alignment);
    hw_buf_sleb(out, cie->data_alignment);
    hw_buf_integer(out, cie->return_register, 1);
    hw_buf_uleb(out, 5u * has_personality + has_lsda + 1);
    if (has_personality) {
        hw_buf_integer(out, hw_near_encoding(cie->personality_encoding), 1);
        hw_put_near_pointer(out, file_base(plan), cie->personality);
    }
    if (has_lsda)
        hw_buf_integer(out, hw_near_encoding(cie->lsda_encoding), 1);
    hw_buf_integer(out, hw_near_encoding(cie->fde_encoding), 1);
    hw_buf_put(out, frame->instructions.data + cie->instructions, cie->end - cie->instructions);
    return end_record(out, start);
}

// Writes `fde` with the CIE of `model`, and with its instructions too unless `instructions` has
// others.
static hw_error *put_fde(struct frame_writer *writer, const struct hw_fde *model,
                         const struct hw_fde *fde, const struct hw_buf *instructions)
{
    struct hw_plan *plan = writer->plan;
    struct hw_buf *out = plan->file;
    struct hw_frame frame;
    HW_TRY(hw_frame_read(plan->binary->elf, model, &frame));
    uint32_t here = (uint32_t)(out->size - plan->segment_offset), cie = here;
    HW_TRY(hw_map_add(&writer->cies, frame.cie.offset, &cie));
    if (cie == here)
        HW_TRY(put_cie(plan, &frame));

    HW_TRY(hw_vec_push(&writer->index, {fde->address, hw_next_address(plan)}));
    size_t start = begin_record(out);
    hw_buf_integer(out, start - plan->segment_offset - cie, 4);
    hw_put_near_pointer(out, file_base(plan), fde->address);
    hw_buf_integer(out, fde->size, 4);
    hw_buf_uleb(out, frame.cie.lsda_encoding == DW_EH_PE_omit ? 0 : 4);
    if (frame.cie.lsda_encoding != DW_EH_PE_omit)
        hw_put_near_pointer(out, file_base(plan), fde->lsda);
    if (instructions)
        hw_buf_put(out, instructions->data, instructions->size);
    else
        hw_buf_put(out, frame.instructions.data + frame.instructions.offset,
                   hw_cursor_left(&frame.instructions));
    return end_record(out, start);
}

// The records were written in the order of their addresses, which is the one that the index needs.
static hw_error *put_index(const struct frame_writer *writer, uint64_t frames)
{
    struct hw_plan *plan = writer->plan;
    const uint8_t header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                              DW_EH_PE_datarel | DW_EH_PE_sdata4};
    uint64_t start = hw_align_file(plan, 4);
    hw_buf_put(plan->file, header, sizeof header);
    hw_put_near_pointer(plan->file, file_base(plan), frames);
    hw_buf_integer(plan->file, writer->index.count, 4);
    HW_EACH (entry, &writer->index) {
        hw_buf_integer(plan->file, entry->code - start, 4);
        hw_buf_integer(plan->file, entry->fde - start, 4);
    }
    return hw_add_loaded_section(plan, ".eh_frame_hdr", 0, start, 4);
}

static void retire(struct hw_plan *plan, const char *name, const char *new_name)
{
    struct hw_out_section *section = hw_out_section_named(plan, name);
    if (section) {
        section->name = new_name;
        section->header.sh_type = SHT_PROGBITS;
    }
}

hw_error *hw_put_unwind_tables(struct hw_plan *plan)
{
    if (plan->binary->fdes.count == 0)
        return NULL;
    HW_TRY(hw_parallel_for(plan->env, plan->bodies.count, translate_cfi, plan));
    HW_TRY(put_lsdas(plan));

    retire(plan, ".eh_frame", ".hotweld.old_frame");
    retire(plan, ".eh_frame_hdr", ".hotweld.old_frame_hdr");
    HW_SCOPED(frame_writer_free) struct frame_writer writer = {plan};
    uint64_t start = hw_align_file(plan, 8);
    HW_EACH (fde, &plan->binary->fdes)
        HW_TRY(put_fde(&writer, fde, fde, NULL));
    HW_EACH_MOVED (body, plan)
        if (hw_body_fde(plan, body))
            HW_TRY(put_fde(&writer, hw_body_fde(plan, body),
                           &(struct hw_fde){body->address, body->lsda, body->size}, &body->cfi));
    hw_buf_integer(plan->file, 0, 4);
    HW_TRY(hw_add_loaded_section(plan, ".eh_frame", 0, start, 8));
    return put_index(&writer, start);
}
