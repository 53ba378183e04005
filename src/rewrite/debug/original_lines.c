// The old unit's line program, written again so that no breakpoint is set on a detour. It would be
// hit there, and once more where the detour leads.
//
// The rows of a detour move to the bytes behind it, which are traps or are not reached. At the
// entry of a function, the detour becomes a prologue of line 0. That is what it takes for gdb to
// skip it: where there is a line, it trusts gcc's code to have no prologue.
#include "base/sort.h"
#include "rewrite/debug/unit_copy.h"

// For the rows of one detour.
struct shift {
    uint64_t from, to;
    bool is_entry;
};

static struct shift shift_at(const struct hw_moves *moves, uint64_t address)
{
    const struct hw_moved_func *func = hw_moved_func_at(moves, address);
    uint64_t behind = address + moves->detour_size;
    if (!func || behind >= func->input + func->input_size ||
        !hw_sorted_has(&moves->detours, address))
        return (struct shift){address, address};
    return (struct shift){address, behind, address == func->input};
}

static void put_rows(struct hw_line_writer *writer, struct hw_line_program *program,
                     const struct hw_moves *moves, const hw_u32_vec *demoted)
{
    for (uint32_t number = 0; hw_line_program_next(program); number++) {
        struct hw_line_row row = program->row;
        struct shift shift = shift_at(moves, row.ends_sequence ? 0 : row.address);
        if (shift.is_entry && (!writer->is_in_sequence || writer->last.address < shift.from)) {
            hw_line_writer_end(writer, shift.from);
            hw_line_writer_put(writer, &(struct hw_line_row){shift.from, row.file});
        }
        row.address += shift.to - shift.from;
        row.is_stmt &= !hw_sorted_has(demoted, number);
        row.ends_prologue |= shift.is_entry;
        hw_line_writer_put(writer, &row);
    }
}

static bool has_detours(const struct hw_unit_copy *copy)
{
    HW_EACH (source, &copy->rows)
        if (hw_sorted_has(&copy->input->moves->detours, source->row.address))
            return true;
    return false;
}

hw_error *hw_replace_old_lines(struct hw_unit_copy *copy, const hw_u32_vec *demoted)
{
    struct hw_line_program program = hw_old_line_program(copy);
    const struct hw_line_program model = program;
    if (!has_detours(copy))
        return NULL;
    HW_SCOPED(hw_line_writer_free) struct hw_line_writer writer = {0};
    put_rows(&writer, &program, copy->input->moves, demoted);

    struct hw_buf *out = &copy->writer.parts[HW_DEBUG_LINE].bytes;
    Dwarf_Attribute lines;
    dwarf_attr(copy->skeleton, DW_AT_stmt_list, &lines);
    hw_put_patch(&copy->writer, lines.valp - copy->input->dwarf->at[HW_DEBUG_INFO].data, out->size,
                 (struct hw_link){.die = HW_NONE, HW_DEBUG_LINE});
    hw_line_writer_finish_like(&writer, &model, out);
    return NULL;
}
