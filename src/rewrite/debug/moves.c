#include "rewrite/debug/moves.h"

#include "base/sort.h"

static void measure_tails(struct hw_run *runs, size_t count)
{
    struct hw_run *last = NULL;
    HW_EACH_OF (run, runs, count) {
        run->is_tail = last && run->input_size == 0 &&
                       last->output + last->output_size + last->tail == run->output;
        if (run->is_tail)
            last->tail += run->output_size;
        else if (run->output_size)
            last = run->input_size && !run->is_inlined ? run : NULL;
    }
}

hw_error *hw_moves_index(struct hw_moves *moves)
{
    if (moves->by_input.count)
        return NULL;
    HW_EACH (call, &moves->calls)
        HW_TRY(hw_moves_index(&call->callee));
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

void hw_moves_free(struct hw_moves *moves)
{
    HW_EACH (call, &moves->calls)
        hw_moves_free(&call->callee);
    hw_vec_free(&moves->calls);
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
    if (!func->is_inlined && span.start <= func->input &&
        span.end >= func->input + func->input_size)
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
