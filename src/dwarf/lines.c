#include "dwarf/lines.h"

#include "base/cursor.h"
#include "base/sort.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

struct unit {
    Dwarf_Die die;
    bool is_ready;
};

struct unit_range {
    uint64_t start, end;
    size_t unit;
};

struct hw_lines {
    int fd;
    Elf *elf; // mapped privately, so that its line programs can be changed
    Dwarf *dwarf;
    Elf_Data *programs; // .debug_line, or NULL
    HW_VEC(struct unit) units;
    HW_VEC(struct unit_range) ranges; // by start
};

// libdw finds a unit only through .debug_aranges, which Clang does not write.
static hw_error *index_units(struct hw_lines *lines)
{
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL; !dwarf_get_units(lines->dwarf, at, &at, NULL, NULL, &unit, NULL);) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
            if (start != 0 && start < end) // linkers leave discarded code at address 0
                HW_TRY(hw_vec_push(&lines->ranges, {start, end, lines->units.count}));
        HW_TRY(hw_vec_push(&lines->units, {unit}));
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
    lines->dwarf = lines->elf ? dwarf_begin_elf(lines->elf, DWARF_C_READ, NULL) : NULL;
    if (lines->dwarf) {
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
    dwarf_end(lines->dwarf);
    elf_end(lines->elf);
    hw_fd_close(&lines->fd);
    hw_vec_free(&lines->units);
    hw_vec_free(&lines->ranges);
    free(lines);
}

// Reads a line program's header. Returns a cursor over its instructions.
static struct hw_cursor read_header(struct hw_cursor *section, uint8_t *opcode_base,
                                    const uint8_t **operand_counts)
{
    uint64_t size = hw_cursor_u32(section);
    bool is_64_bit = size == DWARF3_LENGTH_64_BIT;
    struct hw_cursor program = hw_cursor_take(section, is_64_bit ? hw_cursor_u64(section) : size);
    uint16_t version = hw_cursor_u16(&program);
    hw_cursor_bytes(&program, version >= 5 ? 2 : 0);
    struct hw_cursor header =
        hw_cursor_take(&program, is_64_bit ? hw_cursor_u64(&program) : hw_cursor_u32(&program));
    hw_cursor_bytes(&header, version >= 4 ? 5 : 4);
    *opcode_base = hw_cursor_u8(&header);
    *operand_counts = hw_cursor_bytes(&header, *opcode_base - 1U);
    return header.failed ? header : program;
}

// libdw rejects a whole line program for one discriminator of more than 24 bits, and those of
// pseudo probes have 32. This turns each instruction that sets one into an instruction that libdw
// skips.
static void hide_discriminators(Elf_Data *programs, uint64_t offset)
{
    struct hw_cursor section = hw_cursor_over(programs->d_buf, programs->d_size);
    hw_cursor_seek(&section, offset);
    uint8_t opcode_base;
    const uint8_t *operand_counts;
    struct hw_cursor program = read_header(&section, &opcode_base, &operand_counts);
    while (hw_cursor_left(&program)) {
        uint8_t opcode = hw_cursor_u8(&program);
        if (opcode == 0) {
            struct hw_cursor extended = hw_cursor_take(&program, hw_cursor_uleb(&program));
            if (hw_cursor_u8(&extended) == DW_LNE_set_discriminator)
                ((uint8_t *)programs->d_buf)[extended.offset - 1] = DW_LNE_hi_user;
        } else if (opcode == DW_LNS_fixed_advance_pc) {
            hw_cursor_u16(&program);
        } else if (opcode < opcode_base) {
            for (unsigned i = 0; i < operand_counts[opcode - 1]; i++)
                hw_cursor_uleb(&program);
        }
    }
}

// The unit that holds `address`, with its line program ready for libdw, or NULL.
static Dwarf_Die *unit_at(struct hw_lines *lines, uint64_t address)
{
    size_t rank = lines ? hw_rank(lines->ranges.at, lines->ranges.count, start, address) : 0;
    struct unit_range *range = rank ? &lines->ranges.at[rank - 1] : NULL;
    if (!range || address >= range->end || !lines->programs)
        return NULL;
    struct unit *unit = &lines->units.at[range->unit];
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (!unit->is_ready &&
        dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset) == 0)
        hide_discriminators(lines->programs, offset);
    unit->is_ready = true;
    return &unit->die;
}

static struct hw_source_line source_of(Dwarf_Line *row)
{
    int line;
    if (!row || dwarf_lineno(row, &line) != 0 || line <= 0)
        return (struct hw_source_line){0};
    return (struct hw_source_line){dwarf_linesrc(row, NULL, NULL), (uint32_t)line};
}

struct hw_source_line hw_line_of_insn(struct hw_lines *lines, uint64_t address)
{
    Dwarf_Die *unit = unit_at(lines, address);
    return source_of(unit ? dwarf_getsrc_die(unit, address) : NULL);
}

static bool comes_before(Dwarf_Line *row, uint64_t address)
{
    Dwarf_Addr row_address = 0;
    bool ends_sequence = false;
    dwarf_lineaddr(row, &row_address);
    dwarf_lineendsequence(row, &ends_sequence);
    return row_address < address || (row_address == address && ends_sequence);
}

// Of the rows at a function's start, the first is its own and the last is the instruction's.
struct hw_source_line hw_line_of_func(struct hw_lines *lines, uint64_t address)
{
    Dwarf_Die *unit = unit_at(lines, address);
    Dwarf_Lines *rows;
    size_t low = 0, high;
    if (!unit || dwarf_getsrclines(unit, &rows, &high) != 0)
        return (struct hw_source_line){0};
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (comes_before(dwarf_onesrcline(rows, middle), address))
            low = middle + 1;
        else
            high = middle;
    }
    Dwarf_Line *first = dwarf_onesrcline(rows, low);
    Dwarf_Addr first_address;
    bool is_exact = first && dwarf_lineaddr(first, &first_address) == 0 && first_address == address;
    return is_exact ? source_of(first) : hw_line_of_insn(lines, address);
}
