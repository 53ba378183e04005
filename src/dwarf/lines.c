#include "base/sort.h"
#include "dwarf/line_program.h"
#include "dwarf/units.h"

#include <dwarf.h>
#include <fcntl.h>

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

static Elf_Data *find_programs(Elf *elf)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && strcmp(name, ".debug_line") == 0)
            return elf_getdata(section, NULL);
    }
    return NULL;
}

hw_error *hw_lines_open(const char *path, struct hw_lines **out)
{
    *out = NULL;
    HW_AUTO(hw_lines_close) struct hw_lines *lines = HW_NEED(calloc(1, sizeof *lines));
    lines->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (lines->fd < 0)
        return hw_fail_errno("cannot open %s", path);
    elf_version(EV_CURRENT);
    lines->elf = elf_begin(lines->fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    *lines->readers = lines->elf ? dwarf_begin_elf(lines->elf, DWARF_C_READ, NULL) : NULL;
    if (*lines->readers) {
        lines->programs = find_programs(lines->elf); // which libdw has now decompressed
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
        dwarf_end(*reader);
    HW_EACH (unit, &lines->units)
        hw_vec_free(&unit->table.rows);
    elf_end(lines->elf);
    hw_fd_close(&lines->fd);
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
    if (!lines->programs || dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset))
        return NULL;
    struct hw_line_program program =
        hw_line_program_at(lines->programs->d_buf, lines->programs->d_size, offset);
    if (!program.code.failed)
        table->files = read_files(unit, lines->programs->d_buf, offset, &program);

    HW_SCOPED(hw_vec_free) __typeof__(table->rows) rows = {0};
    const struct hw_line_row *row = &program.row;
    while (hw_line_program_next(&program)) {
        if (!row->ends_sequence) {
            HW_TRY(hw_vec_push(&rows, {row->address, row->file, row->line, row->discriminator}));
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
