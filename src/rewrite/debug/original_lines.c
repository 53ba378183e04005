// The old unit's line program, written again so that no breakpoint is set on a detour. It would be
// hit there, and once more where the detour leads.
//
// The rows of a detour move to the bytes behind it, which are traps or are not reached. At the
// entry of a function, the detour becomes a prologue.
#include "base/sort.h"
#include "rewrite/debug/unit_copy.h"

// For the rows of one detour.
struct shift {
    uint64_t from, to;
    bool is_entry;
};

// `clear` is the last stretch that was found to have no detour.
static struct shift shift_at(const struct hw_moves *moves, struct hw_span *clear, uint64_t address)
{
    const struct shift none = {address, address};
    if (address >= clear->start && address < clear->end)
        return none;
    const hw_u64_vec *detours = &moves->detours;
    size_t rank =
        hw_rank_sized(detours->at, detours->count, sizeof address, 0, sizeof address, address);
    *clear = (struct hw_span){address + 1, rank < detours->count ? detours->at[rank] : UINT64_MAX};
    const struct hw_moved_func *func =
        rank && detours->at[rank - 1] == address ? hw_moved_func_at(moves, address) : NULL;
    uint64_t behind = address + moves->detour_size;
    while (rank < detours->count && detours->at[rank++] == behind) // a far one counts as several
        behind += moves->detour_size;
    return func && behind < func->input + func->input_size
               ? (struct shift){address, behind, address == func->input}
               : none;
}

static bool has_location_lists(Dwarf_Die *unit)
{
    Dwarf_Abbrev *abbreviation;
    for (size_t offset = 0, size;
         (abbreviation = dwarf_getabbrev(unit, offset, &size)) && abbreviation != DWARF_END_ABBREV;
         offset += size) {
        unsigned name, form;
        for (size_t i = 0; dwarf_getabbrevattr(abbreviation, i, &name, &form, NULL) == 0; i++)
            if ((name == DW_AT_location || name == DW_AT_frame_base) &&
                (form == DW_FORM_sec_offset || form == DW_FORM_loclistx || form == DW_FORM_data4))
                return true;
    }
    return false;
}

// gdb skips no prologue in gcc's optimized code, unless the entry has no line. In other code it
// skips one only if the entry has.
static bool needs_entries_without_line(Dwarf_Die *unit)
{
    Dwarf_Attribute producer;
    return hw_starts_with(dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &producer)) ?: "",
                          "GNU ") &&
           has_location_lists(unit);
}

static void put_rows(struct hw_line_writer *writer, struct hw_line_program *program,
                     const struct hw_unit_copy *copy, const hw_u32_vec *demoted)
{
    const struct hw_moves *moves = copy->input->moves;
    bool hides_entries = needs_entries_without_line(&copy->home->root);
    struct hw_span clear = {0};
    size_t next_demoted = 0;
    for (uint32_t number = 0; hw_line_program_next(program); number++) {
        struct hw_line_row row = program->row;
        struct shift shift = shift_at(moves, &clear, row.ends_sequence ? 0 : row.address);
        if (shift.is_entry && (!writer->is_in_sequence || writer->last.address < shift.from)) {
            hw_line_writer_end(writer, shift.from);
            hw_line_writer_put(
                writer, &(struct hw_line_row){shift.from, row.file, hides_entries ? 0 : row.line});
        }
        row.address += shift.to - shift.from;
        if (writer->is_in_sequence && !row.ends_sequence) // an entry patch may cover several rows
            row.address = HW_MAX(row.address, writer->last.address);
        bool is_demoted = next_demoted < demoted->count && demoted->at[next_demoted] == number;
        next_demoted += is_demoted;
        row.is_stmt &= !is_demoted;
        row.ends_prologue |= shift.is_entry;
        hw_line_writer_put(writer, &row);
    }
}

static bool has_detours(const struct hw_unit_copy *copy)
{
    HW_EACH (source, &copy->rows)
        if (source->is_copied && hw_sorted_has(&copy->input->moves->detours, source->row.address))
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
    put_rows(&writer, &program, copy, demoted);

    struct hw_buf *out = &copy->writer.parts[HW_DEBUG_LINE].bytes;
    Dwarf_Attribute lines;
    dwarf_attr(copy->skeleton, DW_AT_stmt_list, &lines);
    hw_put_patch(&copy->writer, lines.valp - copy->input->dwarf->at[HW_DEBUG_INFO].data, out->size,
                 (struct hw_link){.die = HW_NONE, HW_DEBUG_LINE});
    hw_line_writer_finish_like(&writer, &model, out);
    return NULL;
}
