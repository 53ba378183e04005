// Decodes the functions of the layout, and holds back those that are not plain compiled code. The
// CFG only says where to cut: what each instruction does and where it leads is found out again
// here.
#include "rewrite/cfi.h"
#include "rewrite/handlers.h"
#include "rewrite/plan.h"

struct hw_body *hw_body_at(const struct hw_plan *plan, uint64_t address)
{
    if (address < plan->code_start || address >= plan->code_end)
        return NULL;
    uint32_t func = hw_func_at(plan->binary, address);
    if (func == HW_NONE || plan->body_of[func] == HW_NONE)
        return NULL;
    struct hw_body *body = &plan->bodies.at[plan->body_of[func]];
    return address - body->code.address < body->code.size ? body : NULL;
}

struct hw_op *hw_op_at(const struct hw_body *body, uint64_t address)
{
    uint64_t offset = address - body->code.address;
    if (offset / 32 >= body->starts.count)
        return NULL;
    struct hw_op_starts starts = body->starts.at[offset / 32];
    uint32_t bit = 1u << offset % 32;
    uint32_t index = starts.before + (uint32_t)__builtin_popcount(starts.bits & (bit - 1));
    return starts.bits & bit ? &body->ops.at[index] : NULL;
}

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

const struct hw_fde *hw_body_fde(const struct hw_plan *plan, const struct hw_body *body)
{
    uint32_t fde = plan->binary->funcs.at[body->func].fde;
    return fde == HW_NONE ? NULL : &plan->binary->fdes.at[fde];
}

uint64_t hw_redirect(const struct hw_plan *plan, uint64_t address)
{
    const struct hw_body *body = hw_body_at(plan, address);
    if (!body || !hw_body_moves(body))
        return address;
    const struct hw_op *op = address == body->code.address ? body->ops.at : hw_op_at(body, address);
    return op && op->copy != HW_NONE ? body->address + op->copy : address;
}

// The bounds of any other section may mean something to the program.
static bool is_in_text(const struct hw_binary *binary, const struct hw_func *func)
{
    const char *name = binary->sections.at[func->section].name;
    return func->refusal != HW_REFUSAL_PLT &&
           (strcmp(name, ".text") == 0 || hw_starts_with(name, ".text."));
}

static enum hw_hold vet_op(const struct hw_plan *plan, const struct hw_body *body,
                           const struct hw_op *op)
{
    uint64_t target = hw_op_target(op, body->code.address), offset = target - body->code.address;
    bool leaves_image = hw_op_is_direct(op) ? target >= plan->named.size : (int64_t)target < 0;
    if (op->kind == HW_OP_ANCHORED || leaves_image)
        return HW_HOLD_ANCHORED;
    if (!hw_op_is_direct(op) || offset >= body->code.size || offset == 0)
        return HW_HOLD_NONE;
    if (op->kind == HW_OP_CALL) // a retpoline, or a way to learn its own address
        return HW_HOLD_ANCHORED;
    return hw_op_at(body, target) ? HW_HOLD_NONE : HW_HOLD_UNDECODABLE;
}

static enum hw_hold vet_code(const struct hw_plan *plan, const struct hw_body *body)
{
    const struct hw_func *func = &plan->binary->funcs.at[body->func];
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    if (!is_in_text(plan->binary, func))
        return HW_HOLD_SECTION;
    if (cfg->refusal == HW_REFUSAL_SKIPPED)
        return HW_HOLD_SKIPPED;
    if (body->layout->is_negligible)
        return HW_HOLD_NEGLIGIBLE;
    if (func->refusal == HW_REFUSAL_OVERLAP || cfg->refusal == HW_REFUSAL_MISALIGNED_LABEL ||
        body->ops.count == 0 || cfg->block_count == 0)
        return HW_HOLD_UNDECODABLE;
    HW_EACH (op, &body->ops) {
        enum hw_hold hold = vet_op(plan, body, op);
        if (hold != HW_HOLD_NONE)
            return hold;
    }
    HW_EACH_OF (block, cfg->blocks, cfg->block_count)
        if (!hw_op_at(body, body->code.address + block->offset))
            return HW_HOLD_UNDECODABLE;
    return HW_HOLD_NONE;
}

static bool sites_fit(const struct hw_body *body, const struct hw_lsda *lsda)
{
    uint64_t reached = body->code.address, end = body->code.address + body->code.size;
    HW_EACH (site, &lsda->sites) {
        if (site->start < reached || site->end < site->start ||
            (site->start != end && !hw_op_at(body, site->start)) ||
            (site->end != end && !hw_op_at(body, site->end)))
            return false;
        reached = site->end;
    }
    return true;
}

static hw_error *vet_unwinding(const struct hw_plan *plan, struct hw_body *body)
{
    const struct hw_binary *binary = plan->binary;
    const struct hw_fde *fde = hw_body_fde(plan, body);
    size_t last = hw_rank(binary->fdes.at, binary->fdes.count, address,
                          body->code.address + body->code.size - 1);
    const struct hw_fde *nearest = last ? &binary->fdes.at[last - 1] : NULL;
    if (fde ? fde != nearest || fde->size != body->code.size
            : nearest && nearest->address + nearest->size > body->code.address)
        hw_body_hold(body, HW_HOLD_UNWIND);
    if (!fde)
        return NULL;

    struct hw_frame frame;
    HW_SCOPED(hw_cfi_free) struct hw_cfi cfi = {0};
    HW_SCOPED(hw_handlers_free) struct hw_handlers handlers = {0};
    HW_TRY(hw_frame_read(binary, fde, &frame));
    HW_TRY(hw_cfi_read(&cfi, &frame));
    if (fde->lsda)
        HW_TRY(hw_handlers_read(&handlers, binary, fde));
    if (cfi.rows.count == 0 || handlers.is_malformed || !sites_fit(body, &handlers.lsda))
        hw_body_hold(body, HW_HOLD_UNWIND);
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
    if (body->layout)
        body->hold = vet_code(batch->plan, body);
    return hw_body_moves(body) ? vet_unwinding(batch->plan, body) : NULL;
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
