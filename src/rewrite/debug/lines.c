// A copied instruction gets all rows of its original.
//
// Which of them are statements decides where breakpoints go. For a line, gdb and lldb take the
// lowest statement in each scope, and they now do so twice: in the copy, whose blocks have another
// order, and in the original. For a breakpoint to be hit as often as before,
//
// - a row of the copy is a statement only from that first one on, and
// - if the first one is now a detour, which leads to its own copy, the original has no statement
//   of that line.
#include "base/sort.h"
#include "rewrite/debug/unit_copy.h"

static uint64_t program_offset(const struct hw_unit_copy *copy)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    return dwarf_formudata(dwarf_attr(copy->skeleton, DW_AT_stmt_list, &attribute), &offset) == 0
               ? offset
               : UINT64_MAX;
}

static struct hw_line_program old_program(const struct hw_unit_copy *copy)
{
    const struct hw_dwarf_section *section = &copy->input->dwarf->at[HW_DEBUG_LINE];
    return hw_line_program_at(section->data, section->size, program_offset(copy));
}

// DWARF 5 wants the unit's own file first, and macros refer to files by their old numbers.
static hw_error *add_fixed_files(struct hw_unit_copy *copy)
{
    bool has_macros = dwarf_hasattr(copy->skeleton, DW_AT_macros) ||
                      dwarf_hasattr(copy->skeleton, DW_AT_GNU_macros) ||
                      dwarf_hasattr(copy->skeleton, DW_AT_macro_info);
    size_t count = has_macros ? copy->home->files.files.count : 1;
    uint32_t number;
    for (size_t file = 0; file < count; file++)
        HW_TRY(hw_file_number(copy, copy->home, file, &number));
    return NULL;
}

hw_error *hw_read_rows(struct hw_unit_copy *copy)
{
    struct hw_line_program program = old_program(copy);
    copy->lines.version = program.version >= 5 ? 5 : 4;
    size_t sequence = 0;
    for (size_t start = program.code.offset; hw_line_program_next(&program);
         start = program.code.offset) {
        if (!program.row.ends_sequence) {
            HW_TRY(hw_vec_push(&copy->rows,
                               {program.row, (uint32_t)start, (uint32_t)program.code.offset}));
            continue;
        }
        while (copy->rows.count > sequence &&
               (copy->rows.at[sequence].row.address <= 1 || // discarded
                hw_vec_last(&copy->rows)->row.address >= program.row.address))
            copy->rows.count--;
        sequence = copy->rows.count;
    }
    if (program.code.failed)
        return hw_fail(HW_ERR_FORMAT, "its line program is missing or damaged");
    HW_TRY(hw_sort_by(&copy->rows, row.address));
    return add_fixed_files(copy);
}

static size_t first_row_from(const struct hw_unit_copy *copy, uint64_t address)
{
    return hw_lower_bound(copy->rows.at, copy->rows.count, row.address, address);
}

void hw_enter_scope(struct hw_unit_copy *copy, const hw_span_vec *spans)
{
    copy->scope_count++;
    HW_EACH (span, spans)
        for (size_t i = first_row_from(copy, span->start);
             i < copy->rows.count && copy->rows.at[i].row.address < span->end; i++)
            copy->rows.at[i].scope = copy->scope_count;
}

static const char *compiled_in(const struct hw_unit_index *unit)
{
    return unit->files.folders.count ? unit->files.folders.at->name : "";
}

hw_error *hw_file_number(struct hw_unit_copy *copy, const struct hw_unit_index *unit, uint64_t old,
                         uint32_t *number)
{
    const struct hw_file_table *table = &unit->files;
    const struct hw_file_entry *file = old < table->files.count ? &table->files.at[old] : NULL;
    *number = hw_map_get(&copy->file_of, (uintptr_t)file);
    if (*number != HW_NONE || !file || !file->name || file->folder >= table->folders.count)
        return NULL;
    const char *folder = file->folder ? table->folders.at[file->folder].name : NULL,
               *base = compiled_in(unit);
    HW_SCOPED(hw_buf_free) struct hw_buf joined = {0};
    if (*base && strcmp(base, compiled_in(copy->home)) != 0 && (!folder || *folder != '/')) {
        hw_buf_printf(&joined, "%s%s%s", base, folder ? "/" : "", folder ?: "");
        folder = hw_buf_text(&joined);
    }
    HW_TRY(hw_line_writer_add_file(&copy->lines, folder, file->name, number));
    return hw_map_set(&copy->file_of, (uintptr_t)file, *number);
}

static hw_error *find_first_statements(struct hw_unit_copy *copy)
{
    HW_SCOPED(hw_map_free) struct hw_map firsts = {0};
    HW_EACH (source, &copy->rows) {
        const uint32_t key[] = {source->scope, source->row.file, source->row.line};
        source->first = (uint32_t)(source - copy->rows.at);
        if (source->scope && source->row.is_stmt)
            HW_TRY(hw_map_add(&firsts, hw_hash(key, sizeof key), &source->first));
    }
    return NULL;
}

// The rows at one address.
struct group {
    struct hw_source_row *at;
    size_t count;
};

static struct group group_from(const struct hw_unit_copy *copy, size_t first)
{
    struct group group = {&copy->rows.at[first], 1};
    while (first + group.count < copy->rows.count &&
           group.at[group.count].row.address == group.at->row.address)
        group.count++;
    return group;
}

static bool is_same_line(const struct hw_source_row *a, const struct hw_source_row *b)
{
    return a->row.line == b->row.line && a->row.file == b->row.file;
}

typedef bool statement_test(const struct hw_unit_copy *copy, const struct hw_source_row *source);

// gdb names an address after its last statement. Returns that one if it has to stay a statement
// for this, though `stays` says otherwise.
static const struct hw_source_row *naming_row(const struct hw_unit_copy *copy, struct group group,
                                              statement_test *stays)
{
    const struct hw_source_row *before = NULL, *after = NULL;
    HW_EACH_OF (source, group.at, group.count) {
        before = source->row.is_stmt ? source : before;
        after = source->row.is_stmt && stays(copy, source) ? source : after;
    }
    return before && !is_same_line(before, after ?: &group.at[group.count - 1]) ? before : NULL;
}

static bool stays_in_copy(const struct hw_unit_copy *copy, const struct hw_source_row *source)
{
    return copy->rows.at[source->first].is_copied;
}

static bool stays_in_original(const struct hw_unit_copy *copy, const struct hw_source_row *source)
{
    const struct hw_source_row *first = &copy->rows.at[source->first];
    return !first->is_copied || !hw_sorted_has(&copy->input->moves->detours, first->row.address);
}

static hw_error *put_row(struct hw_unit_copy *copy, struct hw_line_row row, uint64_t address,
                         bool is_stmt)
{
    HW_TRY(hw_file_number(copy, copy->home, row.file, &row.file));
    if (row.file == HW_NONE)
        return hw_fail(HW_ERR_FORMAT, "its line program names a file that it does not list");
    row.address = address;
    row.is_stmt = is_stmt;
    hw_line_writer_put(&copy->lines, &row);
    return NULL;
}

static hw_error *put_group(struct hw_unit_copy *copy, struct group group, uint64_t address)
{
    HW_EACH_OF (source, group.at, group.count)
        source->is_copied = true;
    const struct hw_source_row *naming = naming_row(copy, group, stays_in_copy);
    HW_EACH_OF (source, group.at, group.count)
        HW_TRY(put_row(copy, source->row, address,
                       source == naming || (source->row.is_stmt && stays_in_copy(copy, source))));
    return NULL;
}

// `*current` is the old row that holds at the end of the new code so far.
static hw_error *put_run(struct hw_unit_copy *copy, const struct hw_moved_func *func,
                         const struct hw_run *run, const struct hw_source_row **current)
{
    const struct hw_source_row *rows = copy->rows.at;
    size_t next = first_row_from(copy, run->input + (run->input_size == 0));
    bool starts_a_row = next < copy->rows.count && rows[next].row.address == run->input;
    if (!starts_a_row && (next == 0 || &rows[next - 1] != *current)) {
        bool has_line = next > 0 && rows[next - 1].row.address >= func->input;
        struct hw_line_row row = has_line ? rows[next - 1].row : (struct hw_line_row){.file = 1};
        row.ends_prologue = row.begins_epilogue = false;
        if (has_line || *current)
            HW_TRY(put_row(copy, row, run->output, false));
        *current = has_line ? &rows[next - 1] : NULL;
    }
    while (next < copy->rows.count && rows[next].row.address < run->input + run->input_size) {
        struct group group = group_from(copy, next);
        HW_TRY(put_group(copy, group, hw_run_forward(run, group.at->row.address)));
        next += group.count;
        *current = &rows[next - 1];
    }
    return NULL;
}

struct stretch {
    uint32_t start, end;
};

// The old program again, with the flag turned off around each row that is a statement no more.
static hw_error *put_replacement(struct hw_unit_copy *copy, struct hw_buf *out)
{
    HW_SCOPED(hw_vec_free) HW_VEC(struct stretch) demoted = {0};
    for (size_t i = 0; i < copy->rows.count; i += group_from(copy, i).count) {
        struct group group = group_from(copy, i);
        HW_EACH_OF (source, group.at, group.count)
            if (source->row.is_stmt && !stays_in_original(copy, source) &&
                (hw_sorted_has(&copy->input->moves->detours, source->row.address) ||
                 source != naming_row(copy, group, stays_in_original)))
                HW_TRY(hw_vec_push(&demoted, {source->start, source->end}));
    }
    struct hw_line_program program = old_program(copy);
    if (demoted.count == 0 || program.is_64_bit || program.opcode_base <= DW_LNS_negate_stmt)
        return NULL;
    HW_TRY(hw_sort_by(&demoted, start));
    Dwarf_Attribute lines;
    dwarf_attr(copy->skeleton, DW_AT_stmt_list, &lines);
    hw_put_patch(&copy->writer, lines.valp - copy->input->dwarf->at[HW_DEBUG_INFO].data, out->size,
                 (struct hw_link){.die = HW_NONE, HW_DEBUG_LINE});
    size_t start = hw_length_begin(out), done = program_offset(copy) + sizeof(uint32_t);
    HW_EACH (row, &demoted) {
        hw_buf_put(out, program.code.data + done, row->start - done);
        hw_buf_putc(out, DW_LNS_negate_stmt);
        hw_buf_put(out, program.code.data + row->start, row->end - row->start);
        hw_buf_putc(out, DW_LNS_negate_stmt);
        done = row->end;
    }
    hw_buf_put(out, program.code.data + done, program.code.size - done);
    hw_length_end(out, start);
    return NULL;
}

hw_error *hw_put_lines(struct hw_unit_copy *copy)
{
    HW_TRY(find_first_statements(copy));
    HW_EACH (each, &copy->funcs) {
        const struct hw_moved_func *func = *each;
        const struct hw_source_row *current = NULL;
        HW_EACH_OF (run, copy->input->moves->runs.at + func->first_run, func->run_count)
            HW_TRY(put_run(copy, func, run, &current));
        if (copy->lines.is_in_sequence)
            hw_line_writer_put(&copy->lines, &(struct hw_line_row){func->output + func->output_size,
                                                                   .ends_sequence = true});
    }
    struct hw_buf *out = &copy->writer.parts[HW_DEBUG_LINE].bytes;
    hw_line_writer_finish(&copy->lines, compiled_in(copy->home), out);
    return put_replacement(copy, out);
}
