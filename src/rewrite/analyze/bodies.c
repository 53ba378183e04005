// Decodes the functions of the layout, and those that they jump to. The CFG only says where to cut:
// what each instruction does and where it leads is found out again here, by a decoder of its own,
// so that the verifier can use the CFG's as a second opinion.
#include "rewrite/analyze/analyzer.h"
#include "rewrite/elf/tables.h"

static hw_error *index_ops(struct hw_body *body)
{
    body->starts.count = 0;
    HW_TRY(hw_vec_resize(&body->starts, body->code.size / 32 + 1));
    for (size_t i = body->ops.count; i-- > 0;) {
        struct hw_op_starts *starts = &body->starts.at[body->ops.at[i].offset / 32];
        starts->bits |= 1u << body->ops.at[i].offset % 32;
        starts->before = (uint32_t)i;
    }
    return NULL;
}

static bool is_same_op(void *kept, const void *item)
{
    return ((const struct hw_op *)kept)->offset == ((const struct hw_op *)item)->offset;
}

// glibc branches over a lock prefix while there is one thread. What it lands on is an instruction
// too, which ends where the whole one does.
static hw_error *add_unprefixed_ops(const struct hw_backend *backend, struct hw_op_decoder *decoder,
                                    struct hw_body *body)
{
    size_t count = body->ops.count;
    for (size_t i = 0; i < count; i++) {
        uint64_t landing = hw_op_target(&body->ops.at[i], body->code.address);
        if (body->ops.at[i].kind != HW_OP_BRANCH || hw_op_at(body, landing))
            continue;
        const struct hw_op *whole = hw_op_at(body, landing - 1);
        if (!whole || whole->kind != HW_OP_PLAIN || whole->size == 1)
            continue;
        uint32_t offset = whole->offset + 1;
        HW_TRY(backend->decode(
            decoder, (struct hw_code){body->code.bytes + offset, landing, whole->size - 1}));
        if (decoder->ops.count != 1 || decoder->ops.at->size != whole->size - 1)
            continue;
        decoder->ops.at->offset = offset;
        HW_TRY(hw_vec_push(&body->ops, *decoder->ops.at));
    }
    if (body->ops.count == count)
        return NULL;
    HW_TRY(hw_sort_by(&body->ops, offset));
    hw_fold(&body->ops, is_same_op);
    return index_ops(body);
}

static hw_error *find_ways_out(const struct hw_analyzer *analyzer, struct hw_body *body)
{
    HW_EACH (op, &body->ops) {
        uint64_t target = hw_op_target(op, body->code.address);
        if (op->kind >= HW_OP_BRANCH && target - body->code.address >= body->code.size)
            HW_TRY(hw_vec_push(&body->neighbours, hw_func_at(analyzer->binary, target)));
    }
    return hw_sort_distinct(&body->neighbours);
}

struct batch {
    const struct hw_analyzer *analyzer;
    struct hw_body *bodies;
};

static hw_error *decode_body(void *context, size_t index, unsigned worker)
{
    const struct batch *batch = context;
    const struct hw_analyzer *analyzer = batch->analyzer;
    struct hw_op_decoder *decoder = &analyzer->decoders[worker];
    struct hw_body *body = &batch->bodies[index];
    HW_TRY(analyzer->backend->decode(decoder, body->code));
    if (decoder->ops.count && hw_op_end(hw_vec_last(&decoder->ops)) == body->code.size)
        HW_TRY(hw_vec_append(&body->ops, decoder->ops.at, decoder->ops.count));
    HW_TRY(index_ops(body));
    HW_TRY(add_unprefixed_ops(analyzer->backend, decoder, body));
    HW_TRY(find_ways_out(analyzer, body));
    return body->layout ? hw_check_movable(analyzer, body) : NULL;
}

static hw_error *decode_from(const struct hw_analyzer *analyzer, size_t first)
{
    const struct hw_analysis *analysis = analyzer->analysis;
    if (first == analysis->bodies.count)
        return NULL;
    return hw_parallel_for_many(analyzer->env, analysis->bodies.count - first, decode_body,
                                &(struct batch){analyzer, analysis->bodies.at + first});
}

static hw_error *add_body(struct hw_analysis *analysis, uint32_t func,
                          const struct hw_func_layout *layout)
{
    if (func == HW_NONE || analysis->body_of.at[func] != HW_NONE)
        return NULL;
    analysis->body_of.at[func] = (uint32_t)analysis->bodies.count;
    return hw_vec_push(&analysis->bodies,
                       {func, hw_func_code(analysis->binary, func), layout,
                        .takes_address = layout && layout->is_called_indirectly});
}

// A function's .cold part may have jump tables that lead back into it. Without symbols, a jump to
// the part is all that tells of it.
static hw_error *add_neighbours(struct hw_analysis *analysis, size_t index)
{
    hw_u32_vec neighbours = analysis->bodies.at[index].neighbours;
    HW_EACH (func, &neighbours)
        HW_TRY(add_body(analysis, *func, NULL));
    const struct hw_func *func = &analysis->binary->funcs.at[analysis->bodies.at[index].func];
    HW_TRY(add_body(analysis, func->parent, NULL));
    return add_body(analysis, func->next_fragment, NULL);
}

// A static probe stands on a nop, which the copy therefore needs too.
static hw_error *keep_usdt_sites(const struct hw_analysis *analysis)
{
    HW_SCOPED(hw_vec_free) hw_u64_vec sites = {0};
    HW_TRY(hw_list_usdt_sites(analysis->binary, &sites));
    HW_EACH (site, &sites) {
        struct hw_body *body = hw_body_at(analysis, *site);
        const struct hw_op *op = body ? hw_op_at(body, *site) : NULL;
        if (op && op->kind == HW_OP_NOP)
            body->ops.at[op - body->ops.at].kind = HW_OP_PLAIN;
    }
    return NULL;
}

hw_error *hw_decode_bodies(struct hw_analyzer *analyzer, const struct hw_layout *layout)
{
    struct hw_analysis *analysis = analyzer->analysis;
    HW_TRY(hw_vec_resize(&analysis->body_of, analyzer->binary->funcs.count));
    HW_EACH (index, &analysis->body_of)
        *index = HW_NONE;
    HW_EACH (func, &layout->funcs)
        HW_TRY(add_body(analysis, func->counts->func, func));
    HW_TRY(decode_from(analyzer, 0));
    HW_TRY(keep_usdt_sites(analysis));
    for (size_t i = 0; i < layout->funcs.count; i++)
        HW_TRY(add_neighbours(analysis, i));
    return decode_from(analyzer, layout->funcs.count);
}
