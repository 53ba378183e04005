// The section .hotweld.moves. All numbers are LEB128, and count from the one before where they can.
#include "rewrite/debug/moves.h"

enum { FORMAT_VERSION = 1 };

// Only the runs of an inlined callee have gaps between them.
static void put_func(struct hw_buf *out, const struct hw_moves *moves,
                     const struct hw_moved_func *func, uint64_t after)
{
    hw_buf_uleb(out, func->input - after);
    hw_buf_uleb(out, func->input_size);
    hw_buf_uleb(out, func->output);
    hw_buf_uleb(out, func->run_count << 1 | func->has_tail_call);
    uint64_t input = func->input, output = func->output;
    HW_EACH_OF (run, moves->runs.at + func->first_run, func->run_count) {
        hw_buf_sleb(out, (int64_t)(run->input - input));
        hw_buf_uleb(out, run->input_size << 1 | run->is_inlined);
        hw_buf_uleb(out, run->output_size);
        if (func->is_inlined)
            hw_buf_uleb(out, run->output - output);
        input = run->input + run->input_size;
        output = run->output + run->output_size;
    }
}

void hw_moves_write(const struct hw_moves *moves, struct hw_buf *section)
{
    hw_buf_uleb(section, FORMAT_VERSION);
    hw_buf_uleb(section, moves->input_id.size);
    hw_buf_put(section, moves->input_id.bytes, moves->input_id.size);
    hw_buf_uleb(section, moves->detour_size);
    hw_buf_uleb(section, moves->stack_pointer);
    hw_buf_uleb(section, moves->funcs.count);
    uint64_t reached = 0;
    HW_EACH (func, &moves->funcs) {
        put_func(section, moves, func, reached);
        reached = func->input + func->input_size;
        hw_buf_uleb(section, func->call_count);
        HW_EACH_CALL (call, moves, func) {
            hw_buf_uleb(section, call->last_byte - func->input);
            put_func(section, &call->callee, call->callee.funcs.at, 0);
        }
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

static hw_error *read_func(struct hw_moves *moves, struct hw_cursor *cursor, bool is_inlined)
{
    const struct hw_moved_func *last = moves->funcs.count ? hw_vec_last(&moves->funcs) : NULL;
    struct hw_moved_func func = {.first_run = (uint32_t)moves->runs.count,
                                 .first_call = (uint32_t)moves->calls.count,
                                 .is_inlined = is_inlined};
    func.input = (last ? last->input + last->input_size : 0) + read_small(cursor);
    func.input_size = read_small(cursor);
    func.output = read_small(cursor);
    uint32_t count = read_small(cursor);
    func.has_tail_call = count & 1;
    uint64_t input = func.input, output = func.output;
    for (; func.run_count < count >> 1 && !cursor->failed; func.run_count++) {
        struct hw_run run = {input + (uint64_t)hw_cursor_sleb(cursor)};
        uint32_t size = read_small(cursor);
        run.input_size = size >> 1;
        run.is_inlined = size & 1;
        run.output_size = read_small(cursor);
        run.output = output + (is_inlined ? read_small(cursor) : 0);
        input = run.input + run.input_size;
        output = run.output + run.output_size;
        cursor->failed |= run.input - func.input >= func.input_size || output > INT32_MAX;
        HW_TRY(hw_vec_push(&moves->runs, run));
    }
    func.output_size = (uint32_t)(output - func.output);
    cursor->failed |= func.output_size == 0;
    return hw_vec_push(&moves->funcs, func);
}

static hw_error *read_calls(struct hw_moves *moves, struct hw_cursor *cursor)
{
    struct hw_moved_func *func = hw_vec_last(&moves->funcs);
    for (uint32_t count = read_small(cursor); func->call_count < count && !cursor->failed;
         func->call_count++) {
        HW_TRY(hw_vec_push(&moves->calls, {func->input + read_small(cursor)}));
        HW_TRY(read_func(&hw_vec_last(&moves->calls)->callee, cursor, true));
    }
    return NULL;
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
    moves->stack_pointer = read_small(&cursor);
    for (uint32_t count = read_small(&cursor); count > 0 && !cursor.failed; count--) {
        HW_TRY(read_func(moves, &cursor, false));
        HW_TRY(read_calls(moves, &cursor));
    }
    for (uint64_t detour = 0; hw_cursor_left(&cursor);)
        HW_TRY(hw_vec_push(&moves->detours, detour += read_small(&cursor)));
    return cursor.failed
               ? hw_fail(HW_ERR_FORMAT, "%s: " HW_MOVES_SECTION " is damaged at offset 0x%zx",
                         output->path, cursor.offset)
               : NULL;
}
