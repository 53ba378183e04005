// .debug_frame, which is all the unwind information that a program has if it was built with
// -fno-asynchronous-unwind-tables. A copy's record shares the CIE of its original.
#include "dwarf/write/linked.h"
#include "rewrite/debug/update.h"
#include "rewrite/unwind/cfi.h"

#include <dwarf.h>

static void put_rows(struct hw_buf *out, const struct hw_cfi *cfi, const struct hw_moves *moves,
                     const struct hw_moved_func *func)
{
    const struct hw_cfi_row *current = &cfi->initial, *end = cfi->rows.at + cfi->rows.count;
    uint64_t reached = func->output;
    HW_EACH_OF (run, moves->runs.at + func->first_run, func->run_count) {
        if (run->output_size == 0)
            continue;
        const struct hw_cfi_row *row = hw_cfi_row_at(cfi, (uint32_t)(run->input - func->input));
        do {
            uint64_t address = hw_run_forward(run, func->input + row->offset);
            if (hw_cfi_rows_agree(cfi, current, cfi, row))
                continue;
            hw_cfi_put_change(out, cfi, (uint32_t)(address - reached), current, row);
            reached = address;
            current = row;
        } while (++row < end && func->input + row->offset < run->input + run->input_size);
    }
}

hw_error *hw_put_debug_frames(const struct hw_debug_input *input, struct hw_buf *part)
{
    struct hw_cursor all = hw_dwarf_cursor(input->dwarf, HW_DEBUG_FRAME, 0);
    const struct hw_section section = {.data = all.data, .size = all.size};
    HW_SCOPED(hw_cfi_free) struct hw_cfi cfi = {0};
    while (hw_cursor_left(&all)) {
        struct hw_frame frame = {.instructions = hw_cursor_take(&all, hw_cursor_u32(&all))};
        uint32_t cie = hw_cursor_u32(&frame.instructions);
        uint64_t address = hw_cursor_u64(&frame.instructions);
        hw_cursor_u64(&frame.instructions); // the size
        const struct hw_moved_func *func = hw_moved_func_at(input->moves, address);
        if (!func || func->input != address ||
            !hw_cie_read(&section, cie, DW_CIE_ID_32, &frame.cie))
            continue;
        HW_TRY(hw_cfi_read(&cfi, &frame));
        if (cfi.rows.count == 0)
            continue;
        size_t start = hw_length_begin(part);
        hw_buf_integer(part, cie, sizeof cie);
        hw_buf_integer(part, func->output, sizeof address);
        hw_buf_integer(part, func->output_size, sizeof address);
        put_rows(part, &cfi, input->moves, func);
        hw_buf_fill(part, DW_CFA_nop, -part->size % sizeof address);
        hw_length_end(part, start);
    }
    if (all.failed) // what follows would not be reached
        part->size = 0;
    return hw_buf_check(part);
}
