#include "base/sort.h"
#include "dwarf/line_program.h"
#include "dwarf/separate.h"
#include "dwarf/units.h"

#include <dwarf.h>
#include <sys/mman.h>

// libdw finds a unit only through .debug_aranges, which Clang does not write.
static hw_error *index_units(struct hw_lines *lines)
{
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL;
         !dwarf_get_units(*lines->readers, at, &at, NULL, NULL, &unit, NULL);) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
            if (start != 0 && start < end) // linkers leave discarded code at address 0
                HW_TRY(hw_vec_push(&lines->ranges, {start, end, (uint32_t)lines->units.count}));
        HW_TRY(hw_vec_push(&lines->units, {dwarf_dieoffset(&unit)}));
    }
    return hw_sort_by(&lines->ranges, start);
}

static hw_error *open_dwarf(struct hw_lines *lines, const char *path)
{
    const uint32_t unwanted = 1 << HW_DEBUG_LOCLISTS | 1 << HW_DEBUG_LOC | 1 << HW_DEBUG_FRAME;
    HW_TRY(hw_debug_file_open(path, &lines->elf));
    struct hw_elf separate = {0};
    if (!hw_has_dwarf(&lines->elf) && hw_find_debug_file(&lines->elf, &separate)) {
        hw_elf_close(&lines->elf);
        lines->elf = separate;
    }
    if (mprotect((void *)lines->elf.image, lines->elf.size, PROT_READ | PROT_WRITE) != 0)
        return hw_fail_errno("cannot map %s", lines->elf.path);
    HW_AUTO(hw_error_free)
    hw_error *damage = hw_dwarf_read(&lines->dwarf, &lines->elf, unwanted, &(struct hw_env){0});
    *lines->readers = damage ? NULL : hw_dwarf_begin(&lines->dwarf);
    return NULL;
}

hw_error *hw_lines_open(const char *path, struct hw_lines **out)
{
    *out = NULL;
    HW_AUTO(hw_lines_close) struct hw_lines *lines = HW_NEED(calloc(1, sizeof *lines));
    HW_TRY(open_dwarf(lines, path));
    if (*lines->readers) {
        HW_TRY(index_units(lines));
        *out = HW_TAKE(lines);
    }
    return NULL;
}

void hw_lines_close(struct hw_lines *lines)
{
    if (!lines)
        return;
    HW_EACH_OF (reader, lines->readers, HW_MAX_THREADS)
        hw_dwarf_end(&lines->dwarf, *reader);
    HW_EACH (unit, &lines->units)
        hw_vec_free(&unit->table.rows);
    hw_dwarf_close(&lines->dwarf);
    hw_elf_close(&lines->elf);
    hw_vec_free(&lines->units);
    hw_vec_free(&lines->ranges);
    free(lines);
}

uint32_t hw_unit_at(const struct hw_lines *lines, uint64_t address)
{
    size_t rank = hw_rank(lines->ranges.at, lines->ranges.count, start, address);
    return rank && address < lines->ranges.at[rank - 1].end ? lines->ranges.at[rank - 1].unit
                                                            : HW_NONE;
}

// libdw gives the names in a header only after it has run the program, so it is shown an empty one.
static Dwarf_Files *read_files(Dwarf_Die *unit, uint8_t *section, uint64_t offset,
                               const struct hw_line_program *program)
{
    size_t width = program->is_64_bit ? 8 : 4, at = offset + (program->is_64_bit ? 4 : 0);
    uint64_t length = program->code.offset - at - width, saved;
    Dwarf_Files *files;
    memcpy(&saved, section + at, width);
    memcpy(section + at, &length, width);
    bool has_files = dwarf_getsrcfiles(unit, &files, NULL) == 0;
    memcpy(section + at, &saved, width);
    return has_files ? files : NULL;
}

// One sequence may begin where another ends.
static bool is_needless_end(struct hw_table_row *kept, const struct hw_table_row *next)
{
    if (kept->address != next->address || (kept->file != HW_NONE && next->file != HW_NONE))
        return false;
    if (kept->file == HW_NONE)
        *kept = *next;
    return true;
}

hw_error *hw_line_table_read(const struct hw_lines *lines, Dwarf_Die *unit,
                             struct hw_line_table *table)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    table->is_read = true;
    const struct hw_dwarf_section *programs = &lines->dwarf.at[HW_DEBUG_LINE];
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset))
        return NULL;
    struct hw_line_program program = hw_line_program_at(programs->data, programs->size, offset);
    if (!program.code.failed)
        table->files = read_files(unit, (uint8_t *)programs->data, offset, &program);

    HW_SCOPED(hw_vec_free) __typeof__(table->rows) rows = {0};
    const struct hw_line_row *row = &program.row;
    while (hw_line_program_next(&program)) {
        if (!row->ends_sequence) {
            HW_TRY(hw_vec_push(
                &rows, {row->address, row->file, row->line, row->discriminator, row->is_stmt}));
            continue;
        }
        while (rows.count && hw_vec_last(&rows)->address >= row->address)
            rows.count--;
        if (rows.count && rows.at->address != 0) {
            HW_TRY(hw_vec_append(&table->rows, rows.at, rows.count));
            HW_TRY(hw_vec_push(&table->rows, {row->address, HW_NONE}));
        }
        rows.count = 0;
    }
    HW_TRY(hw_sort_by(&table->rows, address));
    hw_fold(&table->rows, is_needless_end);
    return NULL;
}

static struct hw_source_line find_line(struct hw_lines *lines, uint64_t address, bool wants_first)
{
    uint32_t id = lines ? hw_unit_at(lines, address) : HW_NONE;
    if (id == HW_NONE)
        return (struct hw_source_line){0};
    struct hw_line_table *table = &lines->units.at[id].table;
    Dwarf_Die unit;
    if (!table->is_read && dwarf_offdie(*lines->readers, lines->units.at[id].offset, &unit))
        hw_error_free(hw_line_table_read(lines, &unit, table));
    size_t rank = hw_rank(table->rows.at, table->rows.count, address, address);
    while (wants_first && rank > 1 && table->rows.at[rank - 2].address == address)
        rank--;
    const struct hw_table_row *row = rank ? &table->rows.at[rank - 1] : NULL;
    if (!row || !row->line)
        return (struct hw_source_line){0};
    return (struct hw_source_line){hw_file_name(table, row->file), row->line, row->discriminator};
}

struct hw_source_line hw_line_of_insn(struct hw_lines *lines, uint64_t address)
{
    return find_line(lines, address, false);
}

// Of the rows at a function's start, the first is its own and the last is the instruction's.
struct hw_source_line hw_line_of_func(struct hw_lines *lines, uint64_t address)
{
    return find_line(lines, address, true);
}
