// A copied instruction gets all rows of its original.
//
// Which of them are statements decides where breakpoints go. gdb now looks for the first statement
// of a line twice: in the copy, whose blocks have another order, and in the original. For a
// breakpoint to be hit as often as before,
//
// - a row of the copy is a statement only from that first one on, and
// - if the first one is now a detour, which leads to its own copy, the original has no statement
//   of that line.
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

hw_error *hw_begin_lines(struct hw_unit_copy *copy)
{
    struct hw_line_program program = hw_old_line_program(copy);
    copy->lines.version = program.version >= 5 ? 5 : 4;
    HW_TRY(hw_rows_read(&copy->rows, program, NULL));
    return add_fixed_files(copy);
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

// The old rows of a moved function, or of an inlined one.
struct source {
    struct hw_unit_copy *copy;
    const struct hw_unit_index *unit;
    const struct hw_rows *rows;
    const struct hw_moves *moves;
    const struct hw_moved_func *func;
    const struct hw_source_row *current; // it holds at the end of the new code so far
    bool was_interrupted;                // by the rows of other code
};

// The rows at one address.
struct group {
    struct hw_source_row *at;
    size_t count;
};

static struct group group_from(const struct hw_rows *rows, size_t first)
{
    struct group group = {&rows->at[first], 1};
    while (first + group.count < rows->count &&
           group.at[group.count].row.address == group.at->row.address)
        group.count++;
    return group;
}

static bool is_same_line(const struct hw_source_row *a, const struct hw_source_row *b)
{
    return a->row.line == b->row.line && a->row.file == b->row.file;
}

typedef bool statement_test(const struct source *source, const struct hw_source_row *old);

// gdb names an address after its last statement. Returns that one if it has to stay a statement
// for this, though `stays` says otherwise.
static const struct hw_source_row *naming_row(const struct source *source, struct group group,
                                              statement_test *stays)
{
    const struct hw_source_row *before = NULL, *after = NULL;
    HW_EACH_OF (old, group.at, group.count) {
        before = old->row.is_stmt ? old : before;
        after = old->row.is_stmt && stays(source, old) ? old : after;
    }
    return before && !is_same_line(before, after ?: &group.at[group.count - 1]) ? before : NULL;
}

static const struct hw_source_row *first_of(const struct source *source,
                                            const struct hw_source_row *old)
{
    return old->first == HW_NONE ? NULL : &source->rows->at[old->first];
}

static bool stays_in_copy(const struct source *source, const struct hw_source_row *old)
{
    const struct hw_source_row *first = first_of(source, old);
    return first && first->is_copied && !first->stands_alone;
}

// Whether a statement here would take the breakpoint from the first one, which is yet to come.
static bool would_hide_first(const struct source *source, const struct hw_source_row *old)
{
    const struct hw_source_row *first = first_of(source, old);
    return first && !first->is_copied && hw_next_run_at(source->moves, first->row.address, NULL);
}

static bool stays_in_original(const struct source *source, const struct hw_source_row *old)
{
    const struct hw_source_row *first = &source->rows->at[old->first];
    return !first->is_copied ||
           !hw_sorted_has(&source->copy->input->moves->detours, first->row.address);
}

static hw_error *put_row(const struct source *source, struct hw_line_row row, uint64_t address,
                         bool is_stmt)
{
    struct hw_unit_copy *copy = source->copy;
    HW_TRY(hw_file_number(copy, source->unit, row.file, &row.file));
    if (row.file == HW_NONE)
        return hw_fail(HW_ERR_FORMAT, "its line program names a file that it does not list");
    row.address = address;
    row.is_stmt = is_stmt;
    row.ends_prologue &= !source->func->is_inlined;
    row.begins_epilogue &= !source->func->is_inlined;
    if (hw_streak_add(&copy->streak, &row) && is_stmt && copy->lines.last.address < address)
        hw_line_writer_end(&copy->lines, address);
    hw_line_writer_put(&copy->lines, &row);
    return NULL;
}

static hw_error *put_group(const struct source *source, struct group group, uint64_t address)
{
    HW_EACH_OF (old, group.at, group.count)
        old->is_copied = true;
    const struct hw_source_row *naming = naming_row(source, group, stays_in_copy);
    naming = naming && would_hide_first(source, naming) ? NULL : naming;
    if (source->copy->borrowed == address) {
        naming = &group.at[group.count - 1]; // or gdb would name it after the dropped statement
        HW_EACH_OF (old, group.at, group.count)
            naming = old->row.is_stmt ? old : naming;
    }
    HW_EACH_OF (old, group.at, group.count)
        HW_TRY(put_row(source, old->row, address,
                       old == naming || (old->row.is_stmt && stays_in_copy(source, old))));
    return NULL;
}

// The rows that begin in a run, from the index `next` on.
static hw_error *put_groups(struct source *source, const struct hw_run *run, size_t next)
{
    const struct hw_rows *rows = source->rows;
    while (next < rows->count && rows->at[next].row.address < run->input + run->input_size) {
        struct group group = group_from(rows, next);
        HW_TRY(put_group(source, group, hw_run_forward(run, group.at->row.address)));
        next += group.count;
        source->current = &rows->at[next - 1];
    }
    return NULL;
}

// The scope of the instruction that dropped code stands before, or HW_NONE for inlined code.
static uint32_t host_scope(const struct source *source, const struct hw_run *run,
                           const struct hw_run *end)
{
    while (run < end && run->output_size == 0)
        run++;
    if (run == end || run->is_inlined)
        return HW_NONE;
    const struct hw_source_row *host =
        run->is_tail ? source->current : hw_row_at(source->rows, run->input);
    return host ? host->scope : HW_NONE;
}

// Of dropped code, only the places of breakpoints are kept.
static hw_error *put_dropped(struct source *source, const struct hw_run *run,
                             const struct hw_run *end)
{
    const struct hw_rows *rows = source->rows;
    for (size_t i = hw_rows_from(rows, run->input);
         i < rows->count && rows->at[i].row.address < run->input + run->input_size; i++) {
        struct hw_source_row *old = &rows->at[i];
        if (!old->row.is_stmt || old->first != i || old->is_forgotten)
            continue;
        old->is_copied = source->was_interrupted = true;
        old->stands_alone = host_scope(source, run, end) != old->scope;
        source->copy->borrowed = run->output;
        HW_TRY(put_row(source, old->row, run->output, true));
    }
    return NULL;
}

// gdb skips rows of line 0, so that the line before them holds. In the copy, that is another.
static hw_error *put_line_before(const struct source *source, const struct hw_run *run)
{
    const struct hw_source_row *old = hw_row_at(source->rows, run->input);
    if (!old || old->row.line)
        return NULL;
    while (old > source->rows->at && old->row.line == 0)
        old--;
    struct hw_line_row row = old->row;
    row.ends_prologue = row.begins_epilogue = false;
    return row.address >= source->func->input && row.address < run->input
               ? put_row(source, row, run->output, source->copy->borrowed == run->output)
               : NULL;
}

static hw_error *put_run(struct source *source, const struct hw_run *run, const struct hw_run *end)
{
    if (run->output_size == 0)
        return put_dropped(source, run, end);
    if (run->is_tail)
        return NULL;
    const struct hw_rows *rows = source->rows;
    size_t next = hw_rows_from(rows, run->input + (run->input_size == 0));
    const struct hw_source_row *around =
        next > 0 && rows->at[next - 1].row.address >= source->func->input ? &rows->at[next - 1]
                                                                          : NULL;
    bool goes_on = around == source->current && !source->was_interrupted;
    HW_TRY(goes_on ? NULL : put_line_before(source, run));
    if (!goes_on && (next == rows->count || rows->at[next].row.address != run->input)) {
        struct hw_line_row row = around ? around->row : (struct hw_line_row){.file = 1};
        row.ends_prologue = row.begins_epilogue = false;
        HW_TRY(put_row(source, row, run->output, source->copy->borrowed == run->output));
        source->current = around;
    }
    source->was_interrupted = false;
    return put_groups(source, run, next);
}

// The inlined call whose rows are being written.
struct inlining {
    const struct hw_inlined_call *next_call, *calls_end;
    struct source source; // without rows if its code is to have the line of the call
    const struct hw_run *next_run, *end;
    const struct hw_run *dropped; // the caller's last run, if it is that
    struct hw_span forgotten;     // calls whose statements are yet to be put
};

static hw_error *begin_call(struct hw_unit_copy *copy, struct inlining *inlining)
{
    const struct hw_moves *callee = &inlining->next_call->callee;
    const struct hw_inlined_site *site = hw_site_of(copy, inlining->next_call++);
    inlining->source = (struct source){0};
    if (!site || !site->rows->count || (site->scope && !site->callee.addr))
        return NULL;
    inlining->source =
        (struct source){copy, site->unit, &copy->inlined_rows, callee, callee->funcs.at};
    inlining->next_run = callee->runs.at;
    inlining->end = callee->runs.at + callee->runs.count;
    return hw_rows_cut(&copy->inlined_rows, site->rows, (struct hw_span){0, UINT64_MAX});
}

// gdb forgets a statement where one of another file begins. So a call that has found no instruction
// of the caller's to stand before stands again at the next one.
static void note_forgotten(const struct source *caller, struct inlining *inlining)
{
    const struct source *callee = &inlining->source;
    const struct hw_run *call = inlining->dropped;
    if (!call || !callee->rows || callee->rows->count == 0)
        return;
    const struct hw_source_row *row = hw_row_at(caller->rows, call->input + call->input_size);
    if (!row || (callee->unit == caller->unit && callee->rows->at->row.file == row->row.file))
        return;
    if (inlining->forgotten.end + 1 != call->input) // the last byte of a call is not dropped
        inlining->forgotten.start = call->input;
    inlining->forgotten.end = call->input + call->input_size;
}

static hw_error *put_own(struct source *caller, struct inlining *inlining, const struct hw_run *run,
                         const struct hw_run *end)
{
    struct hw_span calls = inlining->forgotten;
    inlining->dropped = run->output_size ? NULL : run;
    if (calls.start < calls.end && hw_run_is_copied(run) && run->input != calls.end) {
        const struct hw_run again[] = {{calls.start, run->output, calls.end - calls.start}, *run};
        inlining->forgotten = (struct hw_span){0};
        HW_TRY(put_dropped(caller, again, again + HW_COUNT(again)));
    }
    return put_run(caller, run, end);
}

static hw_error *put_inlined(struct source *caller, struct inlining *inlining,
                             const struct hw_run *run)
{
    if (inlining->next_call != inlining->calls_end &&
        inlining->next_call->callee.funcs.at->output <= run->output) {
        HW_TRY(begin_call(caller->copy, inlining));
        note_forgotten(caller, inlining);
    }
    inlining->dropped = NULL;
    if (!inlining->source.rows)
        return put_run(caller, run, run + 1);
    inlining->source.was_interrupted |= !caller->was_interrupted;
    caller->was_interrupted = true;
    while (inlining->next_run < inlining->end &&
           inlining->next_run->output < run->output + run->output_size)
        HW_TRY(put_run(&inlining->source, inlining->next_run++, inlining->end));
    return NULL;
}

// The first row after the prologue: the one that says so, or else the second. May be NULL.
static const struct hw_line_row *body_row(const struct source *source)
{
    const struct hw_moved_func *func = source->func;
    const struct hw_rows *rows = source->rows;
    const struct hw_line_row *second = NULL;
    for (size_t i = hw_rows_from(rows, func->input);
         i < rows->count && rows->at[i].row.address - func->input < func->input_size; i++) {
        const struct hw_line_row *row = &rows->at[i].row;
        if (row->ends_prologue)
            return row;
        if (!second && row->address > func->input)
            second = row;
    }
    return second;
}

// A body may begin with the head of a loop, which can be anywhere in the copy. But debuggers take
// all before that place for prologue, and move its breakpoints there. Returns the run at which the
// prologue has to end instead, if possible the jump that leaves it, or NULL.
static const struct hw_run *early_body(uint64_t body, const struct hw_run *run,
                                       const struct hw_run *end)
{
    const struct hw_run *last = NULL, *tail = NULL;
    for (; run < end && (!hw_run_is_copied(run) || run->input <= body); run++) {
        if (body - run->input < run->input_size)
            return NULL;
        if (hw_run_is_copied(run) && !run->is_inlined)
            last = run, tail = NULL;
        else if (run->is_tail && !tail)
            tail = run;
    }
    bool is_padding = tail && run < end && tail->input == run->input;
    return tail && !is_padding ? tail : last;
}

static hw_error *put_func(struct hw_unit_copy *copy, const struct hw_moved_func *func)
{
    const struct hw_moves *moves = copy->input->moves;
    struct source source = {copy, copy->home, &copy->rows, moves, func};
    struct inlining inlining = {0};
    if (func->call_count)
        inlining = (struct inlining){moves->calls.at + func->first_call,
                                     moves->calls.at + func->first_call + func->call_count};
    copy->streak = (struct hw_line_streak){0};
    const struct hw_run *run = moves->runs.at + func->first_run, *end = run + func->run_count;
    const struct hw_line_row *body = body_row(&source);
    for (const struct hw_run *early = body ? early_body(body->address, run, end) : NULL; run < end;
         run++) {
        source.was_interrupted |= run == early;
        HW_TRY(run == early ? put_row(&source, *body, run->output, false) : NULL);
        HW_TRY(run->is_inlined ? put_inlined(&source, &inlining, run)
                               : put_own(&source, &inlining, run, end));
    }
    hw_line_writer_end(&copy->lines, func->output + func->output_size);
    return NULL;
}

// The numbers of the old rows that are statements no more, ascending.
static hw_error *list_demoted(struct hw_unit_copy *copy, hw_u32_vec *demoted)
{
    const struct source source = {copy, copy->home, &copy->rows};
    for (size_t i = 0; i < copy->rows.count;) {
        struct group group = group_from(&copy->rows, i);
        i += group.count;
        HW_EACH_OF (old, group.at, group.count)
            if (old->row.is_stmt && !stays_in_original(&source, old) &&
                (hw_sorted_has(&copy->input->moves->detours, old->row.address) ||
                 old != naming_row(&source, group, stays_in_original)))
                HW_TRY(hw_vec_push(demoted, old->number));
    }
    return hw_sort_numbers(demoted);
}

hw_error *hw_put_lines(struct hw_unit_copy *copy)
{
    HW_TRY(hw_rows_find_firsts(&copy->rows));
    HW_EACH (func, &copy->funcs)
        HW_TRY(put_func(copy, *func));
    hw_line_writer_finish(&copy->lines, compiled_in(copy->home),
                          &copy->writer.parts[HW_DEBUG_LINE].bytes);
    HW_SCOPED(hw_vec_free) hw_u32_vec demoted = {0};
    HW_TRY(list_demoted(copy, &demoted));
    return hw_replace_old_lines(copy, &demoted);
}
