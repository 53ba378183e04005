// Decodes the functions of the layout, and those that they jump to. The CFG only says where to cut:
// what each instruction does and where it leads is found out again here.
#include "rewrite/plan.h"

static hw_error *index_ops(struct hw_body *body)
{
    HW_TRY(hw_vec_resize(&body->starts, body->code.size / 32 + 1));
    for (size_t i = body->ops.count; i-- > 0;) {
        struct hw_op_starts *starts = &body->starts.at[body->ops.at[i].offset / 32];
        starts->bits |= 1u << body->ops.at[i].offset % 32;
        starts->before = (uint32_t)i;
    }
    return NULL;
}

static hw_error *find_ways_out(const struct hw_plan *plan, struct hw_body *body)
{
    HW_EACH (op, &body->ops) {
        uint64_t target = hw_op_target(op, body->code.address);
        if (op->kind == HW_OP_INDIRECT_JUMP && !op->field)
            HW_TRY(hw_trace_tables(body->code, &body->ops, (size_t)(op - body->ops.at),
                                   &body->tables));
        else if (op->kind >= HW_OP_BRANCH && target - body->code.address >= body->code.size)
            HW_TRY(hw_vec_push(&body->neighbours, hw_func_at(plan->binary, target)));
    }
    return hw_sort_distinct(&body->neighbours);
}

struct batch {
    struct hw_plan *plan;
    size_t first;
    struct hw_op_decoder *decoders; // by worker
    unsigned decoder_count;
};

static void batch_free(struct batch *batch)
{
    HW_EACH_OF (decoder, batch->decoders, batch->decoder_count)
        hw_op_decoder_free(decoder);
    free(batch->decoders);
}

static hw_error *decode_body(void *context, size_t index, unsigned worker)
{
    const struct batch *batch = context;
    struct hw_body *body = &batch->plan->bodies.at[batch->first + index];
    HW_TRY(hw_ops_decode(&batch->decoders[worker], body->code, &body->ops));
    HW_TRY(index_ops(body));
    HW_TRY(find_ways_out(batch->plan, body));
    return body->layout ? hw_check_movable(batch->plan, body) : NULL;
}

static hw_error *add_body(struct hw_plan *plan, uint32_t func, const struct hw_func_layout *layout)
{
    if (func == HW_NONE || plan->body_of[func] != HW_NONE)
        return NULL;
    plan->body_of[func] = (uint32_t)plan->bodies.count;
    bool may_change_address = plan->binary->has_relocs && layout && layout->is_called_indirectly;
    return hw_vec_push(&plan->bodies, {func, hw_func_code(plan->binary, func), layout,
                                       .keeps_address = !may_change_address});
}

// A function's .cold part may have jump tables that lead back into it. Without symbols, a jump to
// the part is all that tells of it.
static hw_error *add_neighbours(struct hw_plan *plan, size_t index)
{
    hw_u32_vec neighbours = plan->bodies.at[index].neighbours;
    HW_EACH (func, &neighbours)
        HW_TRY(add_body(plan, *func, NULL));
    const struct hw_func *func = &plan->binary->funcs.at[plan->bodies.at[index].func];
    HW_TRY(add_body(plan, func->parent, NULL));
    return add_body(plan, func->next_fragment, NULL);
}

hw_error *hw_decode_bodies(struct hw_plan *plan, const struct hw_layout *layout)
{
    size_t func_count = plan->binary->funcs.count;
    plan->body_of = HW_NEED(hw_arena_new(&plan->arena, uint32_t, func_count));
    memset(plan->body_of, 0xff, func_count * sizeof *plan->body_of);
    HW_EACH (func, &layout->funcs)
        HW_TRY(add_body(plan, func->counts->func, func));
    HW_SCOPED(batch_free) struct batch batch = {plan};
    batch.decoders = HW_NEED(hw_new_workers(plan->env, sizeof *batch.decoders));
    batch.decoder_count = hw_thread_count(plan->env);
    HW_TRY(hw_parallel_for(plan->env, plan->bodies.count, decode_body, &batch));

    batch.first = plan->bodies.count;
    for (size_t i = 0; i < batch.first; i++)
        HW_TRY(add_neighbours(plan, i));
    return hw_parallel_for(plan->env, plan->bodies.count - batch.first, decode_body, &batch);
}
