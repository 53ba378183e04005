#include "rewrite/debug/moves.h"

#include "base/sort.h"

enum { FORMAT_VERSION = 1 };

hw_error *hw_moves_index(struct hw_moves *moves)
{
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

// The size that an instruction has in the original.
static uint32_t original_size(const struct hw_binary *binary, const struct hw_copy *copy,
                              const struct hw_copied_insn *insn, struct hw_moved_func *func)
{
    const struct hw_code *code = &copy->original;
    struct hw_insn old;
    uint32_t most = HW_MIN(binary->arch->max_insn_size, (uint32_t)code->size - insn->origin);
    if (insn->role != HW_ROLE_TRANSFER)
        return insn->role == HW_ROLE_PLAIN ? HW_MIN(insn->size, most) : 0;
    if (!binary->arch->decode(code->bytes + insn->origin, code->size - insn->origin,
                              code->address + insn->origin, &old))
        return 0;
    if (old.flow == HW_FLOW_JUMP && old.target - code->address >= code->size) {
        uint32_t callee = hw_func_at(binary, old.target);
        func->has_tail_call |= callee != HW_NONE && binary->funcs.at[callee].address == old.target;
    }
    return old.size;
}

static hw_error *add_copy(struct hw_moves *moves, const struct hw_binary *binary,
                          const struct hw_copy *copy)
{
    struct hw_moved_func func = {copy->original.address, copy->address,
                                 (uint32_t)copy->original.size, copy->size,
                                 (uint32_t)moves->runs.count};
    HW_EACH (insn, &copy->insns) {
        struct hw_run run = {func.input + insn->origin, func.output + insn->offset,
                             original_size(binary, copy, insn, &func), insn->size};
        struct hw_run *last = func.run_count ? hw_vec_last(&moves->runs) : NULL;
        if (last && last->input_size && last->input + last->input_size == run.input &&
            run.input_size == run.output_size) {
            last->input_size += run.input_size;
            last->output_size += run.output_size;
        } else {
            HW_TRY(hw_vec_push(&moves->runs, run));
            func.run_count++;
        }
    }
    HW_EACH (offset, &copy->detours)
        HW_TRY(hw_vec_push(&moves->detours, func.input + *offset));
    return hw_vec_push(&moves->funcs, func);
}

hw_error *hw_moves_from_map(struct hw_moves *moves, const struct hw_address_map *map)
{
    moves->input_id = map->binary->elf->build_id;
    HW_EACH (index, &map->copy_of)
        if (*index != HW_NONE)
            HW_TRY(add_copy(moves, map->binary, &map->copies.at[*index]));
    return NULL;
}

// All numbers are LEB128, and count from the one before where they can.
void hw_moves_write(const struct hw_moves *moves, struct hw_buf *section)
{
    hw_buf_uleb(section, FORMAT_VERSION);
    hw_buf_uleb(section, moves->input_id.size);
    hw_buf_put(section, moves->input_id.bytes, moves->input_id.size);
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
        cursor->failed |= run.input - func.input >= func.input_size || !run.output_size ||
                          func.output_size > INT32_MAX;
        HW_TRY(hw_vec_push(&moves->runs, run));
    }
    cursor->failed |= func.run_count == 0;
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

static hw_error *forward_within(const struct hw_moves *moves, const struct hw_moved_func *func,
                                struct hw_span span, hw_span_vec *parts)
{
    if (span.start <= func->input && span.end >= func->input + func->input_size)
        return hw_vec_push(parts, {func->output, func->output + func->output_size});
    const struct hw_run *end = moves->by_input.at + func->first_run + func->run_count;
    for (const struct hw_run *run = first_reaching(moves, func, span.start);
         run < end && run->input < span.end; run++) {
        uint64_t input_end = run->input + run->input_size;
        if (run->input < span.start && input_end <= span.start)
            continue;
        struct hw_span part = {hw_run_forward(run, span.start),
                               span.end >= input_end ? run->output + run->output_size
                                                     : hw_run_forward(run, span.end)};
        if (parts->count && hw_vec_last(parts)->end == part.start)
            hw_vec_last(parts)->end = part.end;
        else if (part.start < part.end)
            HW_TRY(hw_vec_push(parts, part));
    }
    return NULL;
}

hw_error *hw_moves_forward(const struct hw_moves *moves, struct hw_span span, hw_span_vec *parts)
{
    size_t rank = hw_rank(moves->funcs.at, moves->funcs.count, input, span.start);
    for (size_t i = rank ? rank - 1 : 0;
         i < moves->funcs.count && moves->funcs.at[i].input < span.end; i++)
        HW_TRY(forward_within(moves, &moves->funcs.at[i], span, parts));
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
