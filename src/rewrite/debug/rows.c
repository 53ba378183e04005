#include "rewrite/debug/rows.h"

#include "base/map.h"
#include "base/sort.h"

enum { USUAL_ROW_SIZE = 4 }; // in a line program

static bool is_wanted(const hw_span_vec *wanted, uint64_t address)
{
    size_t rank = wanted ? hw_rank(wanted->at, wanted->count, start, address) : 0;
    return !wanted || (rank && address < wanted->at[rank - 1].end);
}

hw_error *hw_rows_read(struct hw_rows *rows, struct hw_line_program program,
                       const hw_span_vec *wanted)
{
    struct hw_line_streak streak = {0};
    size_t sequence = 0;
    bool is_sorted = true, begins = true, is_discarded = false;
    HW_TRY(wanted ? NULL : hw_vec_reserve(rows, hw_cursor_left(&program.code) / USUAL_ROW_SIZE));
    for (uint32_t number = 0; hw_line_program_next(&program); number++) {
        const struct hw_line_row *row = &program.row;
        bool is_skipped = hw_streak_add(&streak, row);
        is_discarded = begins ? row->address <= 1 : is_discarded;
        begins = row->ends_sequence;
        if (row->ends_sequence) {
            while (rows->count > sequence && hw_vec_last(rows)->row.address >= row->address)
                rows->count--;
            sequence = rows->count;
        } else if (!is_discarded && is_wanted(wanted, row->address)) {
            is_sorted &= rows->count == 0 || hw_vec_last(rows)->row.address <= row->address;
            HW_TRY(hw_vec_push(rows, {*row, number}));
            hw_vec_last(rows)->row.is_stmt = row->is_stmt && !is_skipped;
        }
    }
    if (program.code.failed)
        return hw_fail(HW_ERR_FORMAT, "its line program is missing or damaged");
    return is_sorted ? NULL : hw_sort_by(rows, row.address);
}

size_t hw_rows_from(const struct hw_rows *rows, uint64_t address)
{
    return hw_lower_bound(rows->at, rows->count, row.address, address);
}

const struct hw_source_row *hw_row_at(const struct hw_rows *rows, uint64_t address)
{
    size_t next = hw_rows_from(rows, address + 1);
    return next ? &rows->at[next - 1] : NULL;
}

void hw_rows_enter_scope(struct hw_rows *rows, const hw_span_vec *spans)
{
    rows->scope_count++;
    HW_EACH (span, spans)
        for (size_t i = hw_rows_from(rows, span->start);
             i < rows->count && rows->at[i].row.address < span->end; i++)
            rows->at[i].scope = rows->scope_count;
}

static void find_forgotten(struct hw_rows *rows)
{
    const struct hw_source_row *next = NULL; // the next statement
    for (size_t i = rows->count; i-- > 0;) {
        struct hw_source_row *source = &rows->at[i];
        source->is_forgotten = next && next->row.address == source->row.address &&
                               (next->is_forgotten || next->row.file != source->row.file);
        next = source->row.is_stmt ? source : next;
    }
}

hw_error *hw_rows_find_firsts(struct hw_rows *rows)
{
    HW_SCOPED(hw_map_free) struct hw_map firsts = {0};
    find_forgotten(rows);
    HW_EACH (source, rows) {
        const uint32_t key[] = {source->scope, source->row.file, source->row.line};
        source->first = (uint32_t)(source - rows->at);
        if (source->scope && source->row.is_stmt && !source->is_forgotten)
            HW_TRY(hw_map_add(&firsts, hw_hash(key, sizeof key), &source->first));
    }
    return NULL;
}

hw_error *hw_rows_cut(struct hw_rows *part, const struct hw_rows *rows, struct hw_span span)
{
    size_t start = hw_rows_from(rows, span.start), end = hw_rows_from(rows, span.end);
    part->count = 0;
    HW_TRY(start < end ? hw_vec_append(part, rows->at + start, end - start) : NULL);
    HW_EACH (source, part)
        source->first = source->first == HW_NONE || source->first < start
                            ? HW_NONE
                            : (uint32_t)(source->first - start);
    return NULL;
}
