// A copied instruction gets all rows of its original.
//
// Which of them are statements decides where breakpoints go. For a line, gdb takes the
// lowest statement in each scope, and it now does so twice: in the copy, whose blocks have another
// order, and in the original. For a breakpoint to be hit as often as before,
//
// - a row of the copy is a statement only from that first one on, and
// - if the first one is now a detour, which leads to its own copy, the original has no statement
//   of that line.
//
// lldb takes the lowest row whether or not it is a statement, which no flag can change.
#include "base/sort.h"
#include "rewrite/debug/unit_copy.h"

struct hw_line_program hw_old_line_program(const struct hw_unit_copy *copy)
{
    const struct hw_dwarf_section *section = &copy->input->dwarf->at[HW_DEBUG_LINE];
    Dwarf_Attribute attribute;
    Dwarf_Word offset = UINT64_MAX;
    dwarf_formudata(dwarf_attr(copy->skeleton, DW_AT_stmt_list, &attribute), &offset);
    return hw_line_program_at(section->data, section->size, offset);
}

// gdb skips a row that repeats the line of the one before, once that line has a discriminator.
static bool is_skipped(struct hw_line_streak *streak, const struct hw_line_row *row)
{
    bool repeats = row->line == streak->line && row->file == streak->file;
    *streak = (struct hw_line_streak){row->file, row->ends_sequence ? 0 : row->line,
                                      row->discriminator || (repeats && streak->has_discriminator)};
    return repeats && streak->has_discriminator;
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
    struct hw_line_program program = hw_old_line_program(copy);
    copy->lines.version = program.version >= 5 ? 5 : 4;
    struct hw_line_streak streak = {0};
    size_t sequence = 0;
    for (uint32_t number = 0; hw_line_program_next(&program); number++) {
        struct hw_line_row row = program.row;
        row.is_stmt &= !is_skipped(&streak, &row);
        if (!row.ends_sequence) {
            HW_TRY(hw_vec_push(&copy->rows, {row, number}));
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

// gdb forgets the rows at an address when a statement of another file follows there.
static bool is_forgotten(const struct hw_unit_copy *copy, const struct hw_source_row *source)
{
    const struct hw_source_row *end = copy->rows.at + copy->rows.count;
    for (const struct hw_source_row *next = source + 1;
         next < end && next->row.address == source->row.address; next++)
        if (next->row.is_stmt && next->row.file != source->row.file)
            return true;
    return false;
}

static hw_error *find_first_statements(struct hw_unit_copy *copy)
{
    HW_SCOPED(hw_map_free) struct hw_map firsts = {0};
    HW_EACH (source, &copy->rows) {
        const uint32_t key[] = {source->scope, source->row.file, source->row.line};
        source->first = (uint32_t)(source - copy->rows.at);
        if (source->scope && source->row.is_stmt && !is_forgotten(copy, source))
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
    if (is_skipped(&copy->streak, &row) && is_stmt && copy->lines.last.address < address)
        hw_line_writer_end(&copy->lines, address);
    hw_line_writer_put(&copy->lines, &row);
    return NULL;
}

static hw_error *put_group(struct hw_unit_copy *copy, struct group group, uint64_t address)
{
    HW_EACH_OF (source, group.at, group.count)
        source->is_copied = true;
    const struct hw_source_row *naming = naming_row(copy, group, stays_in_copy);
    if (copy->borrowed == address) // or gdb would name it after the dropped statement
        naming = naming ?: &group.at[group.count - 1];
    HW_EACH_OF (source, group.at, group.count)
        HW_TRY(put_row(copy, source->row, address,
                       source == naming || (source->row.is_stmt && stays_in_copy(copy, source))));
    return NULL;
}

// The rows that begin in a run.
static hw_error *put_groups(struct hw_unit_copy *copy, const struct hw_run *run,
                            const struct hw_source_row **current)
{
    size_t next = first_row_from(copy, run->input);
    while (next < copy->rows.count &&
           copy->rows.at[next].row.address < run->input + run->input_size) {
        struct group group = group_from(copy, next);
        HW_TRY(put_group(copy, group, hw_run_forward(run, group.at->row.address)));
        next += group.count;
        *current = &copy->rows.at[next - 1];
    }
    return NULL;
}

// Of dropped code, only the places of breakpoints are kept.
static hw_error *put_dropped(struct hw_unit_copy *copy, const struct hw_run *run,
                             const struct hw_source_row **current)
{
    for (size_t i = first_row_from(copy, run->input);
         i < copy->rows.count && copy->rows.at[i].row.address < run->input + run->input_size; i++) {
        struct hw_source_row *source = &copy->rows.at[i];
        if (!source->row.is_stmt || source->first != i || is_forgotten(copy, source))
            continue;
        source->is_copied = true;
        copy->borrowed = run->output;
        *current = source;
        HW_TRY(put_row(copy, source->row, run->output, true));
    }
    return NULL;
}

// `*current` is the old row that holds at the end of the new code so far.
static hw_error *put_run(struct hw_unit_copy *copy, const struct hw_moved_func *func,
                         const struct hw_run *run, const struct hw_source_row **current)
{
    if (run->output_size == 0)
        return put_dropped(copy, run, current);
    if (run->is_tail)
        return NULL;
    const struct hw_source_row *rows = copy->rows.at;
    size_t next = first_row_from(copy, run->input + (run->input_size == 0));
    bool starts_a_row = next < copy->rows.count && rows[next].row.address == run->input;
    if (!starts_a_row && (next == 0 || &rows[next - 1] != *current)) {
        bool has_line = next > 0 && rows[next - 1].row.address >= func->input;
        struct hw_line_row row = has_line ? rows[next - 1].row : (struct hw_line_row){.file = 1};
        row.ends_prologue = row.begins_epilogue = false;
        if (has_line || *current)
            HW_TRY(put_row(copy, row, run->output, copy->borrowed == run->output));
        *current = has_line ? &rows[next - 1] : NULL;
    }
    return put_groups(copy, run, current);
}

// The numbers of the old rows that are statements no more, ascending.
static hw_error *list_demoted(const struct hw_unit_copy *copy, hw_u32_vec *demoted)
{
    for (size_t i = 0; i < copy->rows.count; i += group_from(copy, i).count) {
        struct group group = group_from(copy, i);
        HW_EACH_OF (source, group.at, group.count)
            if (source->row.is_stmt && !stays_in_original(copy, source) &&
                (hw_sorted_has(&copy->input->moves->detours, source->row.address) ||
                 source != naming_row(copy, group, stays_in_original)))
                HW_TRY(hw_vec_push(demoted, source->number));
    }
    return hw_sort_numbers(demoted);
}

hw_error *hw_put_lines(struct hw_unit_copy *copy)
{
    HW_TRY(find_first_statements(copy));
    HW_EACH (each, &copy->funcs) {
        const struct hw_moved_func *func = *each;
        const struct hw_source_row *current = NULL;
        copy->streak = (struct hw_line_streak){0};
        HW_EACH_OF (run, copy->input->moves->runs.at + func->first_run, func->run_count)
            HW_TRY(put_run(copy, func, run, &current));
        hw_line_writer_end(&copy->lines, func->output + func->output_size);
    }
    hw_line_writer_finish(&copy->lines, compiled_in(copy->home),
                          &copy->writer.parts[HW_DEBUG_LINE].bytes);
    HW_SCOPED(hw_vec_free) hw_u32_vec demoted = {0};
    HW_TRY(list_demoted(copy, &demoted));
    return hw_replace_old_lines(copy, &demoted);
}
