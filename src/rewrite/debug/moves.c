#include "rewrite/debug/moves.h"

#include "base/sort.h"

enum { FORMAT_VERSION = 1 };

static void measure_tails(struct hw_run *runs, size_t count)
{
    struct hw_run *last = NULL;
    HW_EACH_OF (run, runs, count) {
        if (hw_run_is_copied(run))
            last = run;
        else if (last && run->input_size == 0)
            last->tail += run->output_size;
        run->is_tail = last && run->input_size == 0;
    }
}

hw_error *hw_moves_index(struct hw_moves *moves)
{
    if (moves->by_input.count)
        return NULL;
    HW_EACH (func, &moves->funcs)
        measure_tails(moves->runs.at + func->first_run, func->run_count);
    HW_TRY(hw_vec_append(&moves->by_input, moves->runs.at, moves->runs.count));
    HW_EACH (func, &moves->funcs) {
        struct hw_run *runs = moves->by_input.at + func->first_run;
        HW_TRY(hw_sort_array_by(runs, func->run_count, input));
        uint64_t reach = 0;
        HW_EACH_OF (run, runs, func->run_count)
            run->reach = reach = HW_MAX(reach, run->input + HW_MAX(run->input_size, 1));
    }
    return NULL;
}

// All numbers are LEB128, and count from the one before where they can.
void hw_moves_write(const struct hw_moves *moves, struct hw_buf *section)
{
    hw_buf_uleb(section, FORMAT_VERSION);
    hw_buf_uleb(section, moves->input_id.size);
    hw_buf_put(section, moves->input_id.bytes, moves->input_id.size);
    hw_buf_uleb(section, moves->detour_size);
    hw_buf_uleb(section, moves->funcs.count);
    uint64_t reached = 0;
    HW_EACH (func, &moves->funcs) {
        hw_buf_uleb(section, func->input - reached);
        hw_buf_uleb(section, func->input_size);
        hw_buf_uleb(section, func->output);
        hw_buf_uleb(section, func->run_count << 1 | func->has_tail_call);
        reached = func->input;
        HW_EACH_OF (run, moves->runs.at + func->first_run, func->run_count) {
            hw_buf_sleb(section, (int64_t)(run->input - reached));
            hw_buf_uleb(section, run->input_size);
            hw_buf_uleb(section, run->output_size);
            reached = run->input + run->input_size;
        }
        reached = func->input + func->input_size;
    }
    reached = 0;
    HW_EACH (detour, &moves->detours) {
        hw_buf_uleb(section, *detour - reached);
        reached = *detour;
    }
}

static uint32_t read_small(struct hw_cursor *cursor)
{
    uint64_t number = hw_cursor_uleb(cursor);
    cursor->failed |= number > INT32_MAX;
    return (uint32_t)number;
}

static hw_error *read_func(struct hw_moves *moves, struct hw_cursor *cursor)
{
    const struct hw_moved_func *last = moves->funcs.count ? hw_vec_last(&moves->funcs) : NULL;
    struct hw_moved_func func = {.first_run = (uint32_t)moves->runs.count};
    func.input = (last ? last->input + last->input_size : 0) + read_small(cursor);
    func.input_size = read_small(cursor);
    func.output = read_small(cursor);
    uint32_t count = read_small(cursor);
    func.has_tail_call = count & 1;
    for (uint64_t reached = func.input; func.run_count < count >> 1 && !cursor->failed;
         func.run_count++) {
        struct hw_run run = {reached + (uint64_t)hw_cursor_sleb(cursor),
                             func.output + func.output_size};
        run.input_size = read_small(cursor);
        run.output_size = read_small(cursor);
        reached = run.input + run.input_size;
        func.output_size += run.output_size;
        cursor->failed |= run.input - func.input >= func.input_size || func.output_size > INT32_MAX;
        HW_TRY(hw_vec_push(&moves->runs, run));
    }
    cursor->failed |= func.output_size == 0;
    return hw_vec_push(&moves->funcs, func);
}

hw_error *hw_moves_read(struct hw_moves *moves, const struct hw_elf *output)
{
    const struct hw_section *section = hw_elf_section_named(output, HW_MOVES_SECTION);
    struct hw_cursor cursor = hw_cursor_over(section->data, section->size);
    if (hw_cursor_uleb(&cursor) > FORMAT_VERSION)
        return hw_fail(HW_ERR_UNSUPPORTED, "%s was optimized by a later release", output->path);
    uint32_t id_size = read_small(&cursor);
    const uint8_t *id = hw_cursor_bytes(&cursor, id_size <= HW_MAX_BUILD_ID ? id_size : UINT64_MAX);
    if (id)
        memcpy(moves->input_id.bytes, id, moves->input_id.size = (uint8_t)id_size);
    moves->detour_size = read_small(&cursor);
    for (uint32_t count = read_small(&cursor); count > 0 && !cursor.failed; count--)
        HW_TRY(read_func(moves, &cursor));
    for (uint64_t detour = 0; hw_cursor_left(&cursor);)
        HW_TRY(hw_vec_push(&moves->detours, detour += read_small(&cursor)));
    return cursor.failed
               ? hw_fail(HW_ERR_FORMAT, "%s: " HW_MOVES_SECTION " is damaged at offset 0x%zx",
                         output->path, cursor.offset)
               : NULL;
}

void hw_moves_free(struct hw_moves *moves)
{
    hw_vec_free(&moves->funcs);
    hw_vec_free(&moves->runs);
    hw_vec_free(&moves->by_input);
    hw_vec_free(&moves->detours);
}

const struct hw_moved_func *hw_moved_func_at(const struct hw_moves *moves, uint64_t address)
{
    size_t rank = hw_rank(moves->funcs.at, moves->funcs.count, input, address);
    const struct hw_moved_func *func = rank ? &moves->funcs.at[rank - 1] : NULL;
    return func && address - func->input < func->input_size ? func : NULL;
}

// The first of the function's runs that reaches past `address`, or their end.
static const struct hw_run *first_reaching(const struct hw_moves *moves,
                                           const struct hw_moved_func *func, uint64_t address)
{
    const struct hw_run *runs = moves->by_input.at + func->first_run;
    return runs + hw_rank(runs, func->run_count, reach, address);
}

const struct hw_run *hw_next_run_at(const struct hw_moves *moves, uint64_t address,
                                    const struct hw_run *previous)
{
    const struct hw_moved_func *func = hw_moved_func_at(moves, address);
    if (!func)
        return NULL;
    const struct hw_run *end = moves->by_input.at + func->first_run + func->run_count;
    for (const struct hw_run *run = previous ? previous + 1 : first_reaching(moves, func, address);
         run < end && run->input <= address; run++)
        if (address - run->input < run->input_size)
            return run;
    return NULL;
}

static struct hw_span part_of(const struct hw_run *run, struct hw_span span, enum hw_aspect aspect)
{
    uint64_t input_end = run->input + run->input_size;
    if ((run->input < span.start && input_end <= span.start) ||
        (aspect == HW_SOURCE && run->is_tail))
        return (struct hw_span){0};
    uint64_t output_end = run->output + run->output_size + (aspect == HW_SOURCE ? run->tail : 0);
    return (struct hw_span){hw_run_forward(run, span.start),
                            span.end >= input_end ? output_end : hw_run_forward(run, span.end)};
}

static hw_error *forward_within(const struct hw_moves *moves, const struct hw_moved_func *func,
                                struct hw_span span, enum hw_aspect aspect, hw_span_vec *parts)
{
    if (span.start <= func->input && span.end >= func->input + func->input_size)
        return hw_vec_push(parts, {func->output, func->output + func->output_size});
    const struct hw_run *end = moves->by_input.at + func->first_run + func->run_count;
    for (const struct hw_run *run = first_reaching(moves, func, span.start);
         run < end && run->input < span.end; run++) {
        struct hw_span part = part_of(run, span, aspect);
        if (parts->count && hw_vec_last(parts)->end == part.start)
            hw_vec_last(parts)->end = part.end;
        else if (part.start < part.end)
            HW_TRY(hw_vec_push(parts, part));
    }
    return NULL;
}

hw_error *hw_moves_forward(const struct hw_moves *moves, struct hw_span span, enum hw_aspect aspect,
                           hw_span_vec *parts)
{
    size_t rank = hw_rank(moves->funcs.at, moves->funcs.count, input, span.start);
    for (size_t i = rank ? rank - 1 : 0;
         i < moves->funcs.count && moves->funcs.at[i].input < span.end; i++)
        HW_TRY(forward_within(moves, &moves->funcs.at[i], span, aspect, parts));
    return NULL;
}

static int compare_spans(const void *left, const void *right)
{
    const struct hw_span *a = left, *b = right;
    return HW_COMPARE(a->start, b->start);
}

static bool touches(struct hw_span *kept, const struct hw_span *next)
{
    if (next->start > kept->end)
        return false;
    kept->end = HW_MAX(kept->end, next->end);
    return true;
}

void hw_spans_join(hw_span_vec *spans)
{
    hw_sort_short(spans->at, spans->count, compare_spans);
    hw_fold(spans, touches);
}
