// Decodes all functions, hot or not, for the instructions that refer to code, and asks what becomes
// of each address that one of them takes.
#include "rewrite/analyze/analyzer.h"

enum { FUNCS_PER_CHUNK = 256 };

// What a run of functions refers to. Chunks are joined in their order.
struct chunk {
    hw_ref_vec stored; // the uses of constants that relocations have listed already
    hw_transfer_vec transfers;
    struct hw_findings *found;
    hw_u64_vec frozen; // addresses
    unsigned worker;
};

struct sweep {
    struct hw_analyzer *analyzer;
    struct hw_address_set hot_blocks;
    HW_VEC(struct chunk) chunks;
    HW_VEC(struct hw_findings) findings; // by chunk
};

static void sweep_free(struct sweep *sweep)
{
    HW_EACH (chunk, &sweep->chunks) {
        hw_vec_free(&chunk->stored);
        hw_vec_free(&chunk->transfers);
        hw_vec_free(&chunk->frozen);
    }
    HW_EACH (found, &sweep->findings) {
        hw_vec_free(&found->values);
        hw_vec_free(&found->addresses);
        hw_vec_free(&found->refs);
        hw_vec_free(&found->holders);
    }
    hw_vec_free(&sweep->chunks);
    hw_vec_free(&sweep->findings);
    free(sweep->hot_blocks.bits);
}

static hw_error *follow(const struct hw_analyzer *analyzer, struct hw_code code,
                        const struct hw_op *op, struct hw_ref *ref, struct chunk *chunk)
{
    struct hw_mention start = {(uint32_t)code.address + op->offset, (uint32_t)ref->target};
    ref->uses = 0;
    return hw_follow(analyzer, chunk->worker, start, &ref->uses, chunk->found);
}

static hw_error *mention(hw_mention_vec *mentions, struct hw_code code, const struct hw_op *op,
                         uint64_t target)
{
    return hw_vec_push(mentions, {(uint32_t)code.address + op->offset, (uint32_t)target});
}

static hw_error *add_operand(const struct hw_analyzer *analyzer, struct hw_code code,
                             const struct hw_op *op, struct chunk *chunk)
{
    uint64_t target = hw_op_target(op, code.address), site = code.address + op->offset + op->field;
    if (hw_is_code_or_end(analyzer, target)) {
        bool is_fixed = analyzer->backend->may_patch && !analyzer->backend->may_patch(op);
        struct hw_ref ref = {site,
                             target,
                             code.address + hw_op_end(op),
                             hw_file_offset(analyzer->binary, site),
                             4,
                             HW_USE_ACCESS,
                             is_fixed ? HW_REF_SYMBOL : HW_REF_POINTER,
                             .is_operand = true};
        if (op->kind == HW_OP_ADDRESS)
            HW_TRY(follow(analyzer, code, op, &ref, chunk));
        return hw_vec_push(&chunk->found->refs, ref);
    }
    if (op->kind != HW_OP_PLAIN && op->kind != HW_OP_ADDRESS)
        return NULL;
    return mention(op->kind == HW_OP_PLAIN ? &chunk->found->values : &chunk->found->addresses, code,
                   op, target);
}

bool hw_is_landmark(const struct hw_analyzer *analyzer, uint64_t value)
{
    const struct hw_body *body = hw_body_at(analyzer->analysis, value);
    uint32_t here = hw_func_holding(analyzer->binary, value);
    return (body && hw_op_at(body, value)) || value == analyzer->code_end ||
           here != hw_func_holding(analyzer->binary, value - 1);
}

static hw_error *add_constant(const struct hw_analyzer *analyzer, struct hw_code code,
                              const struct hw_op *op, struct chunk *chunk)
{
    uint32_t offset = op->offset + op->constant;
    uint64_t value = hw_load32(code.bytes + offset), site = code.address + offset;
    if (!hw_is_code_or_end(analyzer, value))
        return value % 8 == 0 && value < analyzer->image_end
                   ? mention(&chunk->found->addresses, code, op, value)
                   : NULL;
    bool is_known = analyzer->binary->has_relocs;
    if (is_known && !hw_ref_at(analyzer->analysis, site))
        return NULL;
    struct hw_ref ref = {site, value, .size = 4, .kind = HW_REF_GUESS};
    HW_TRY(follow(analyzer, code, op, &ref, chunk));
    if (!is_known && !hw_is_landmark(analyzer, value) && !(ref.uses & HW_USE_ACCESS))
        return NULL;
    return hw_vec_push(is_known ? &chunk->stored : &chunk->found->refs, ref);
}

static bool holds_data(const struct hw_binary *binary, struct hw_code code)
{
    return binary->islands.count &&
           (hw_in_island(binary, code.address) ||
            hw_next_island_edge(binary, code.address) < code.address + code.size);
}

// Without unwind records, the bounds of functions are guesses, and data may put decoding out of
// step.
static bool splits_insn(const struct hw_analysis *analysis, struct hw_code source, uint64_t target)
{
    const struct hw_body *body =
        target - source.address < source.size ? NULL : hw_body_at(analysis, target);
    return body && !hw_op_at(body, target);
}

static hw_error *sweep_func(const struct sweep *sweep, uint32_t id, struct chunk *chunk)
{
    const struct hw_analyzer *analyzer = sweep->analyzer;
    const struct hw_func *func = &analyzer->binary->funcs.at[id];
    struct hw_code code = hw_func_code(analyzer->binary, id);
    struct hw_op_decoder *decoder = &analyzer->decoders[chunk->worker];
    uint32_t body = analyzer->analysis->body_of.at[id];
    const hw_op_vec *ops = body == HW_NONE ? NULL : &analyzer->analysis->bodies.at[body].ops;
    if (!ops || !ops->count) {
        HW_TRY(analyzer->backend->decode(decoder, code));
        ops = &decoder->ops;
    }
    if (!ops->count || hw_op_end(hw_vec_last(ops)) != code.size || func->overlaps ||
        holds_data(analyzer->binary, code))
        HW_TRY(hw_vec_push(&chunk->frozen, code.address));
    bool has_constants = !analyzer->binary->is_pic;
    HW_EACH (op, ops) {
        if (op != ops->at && op->offset < hw_op_end(op - 1))
            continue; // it is the one before, without its prefix
        uint64_t target = hw_op_target(op, code.address);
        if (op->field)
            HW_TRY(add_operand(analyzer, code, op, chunk));
        if (op->kind == HW_OP_CALL ||
            (op->kind == HW_OP_JUMP && target - code.address >= code.size))
            HW_TRY(mention(&chunk->found->values, code, op, target));
        if (hw_op_is_direct(op)) {
            if (func->fde == HW_NONE && splits_insn(analyzer->analysis, code, target))
                HW_TRY(hw_vec_push(&chunk->frozen, target));
            if (op->size >= analyzer->backend->jump_size &&
                hw_address_set_has(&sweep->hot_blocks, target))
                HW_TRY(hw_vec_push(&chunk->transfers,
                                   {(uint32_t)code.address + op->offset, (uint32_t)target}));
        } else if (has_constants && op->constant) {
            HW_TRY(add_constant(analyzer, code, op, chunk));
        }
    }
    return NULL;
}

static hw_error *sweep_chunk(void *context, size_t index, unsigned worker)
{
    const struct sweep *sweep = context;
    size_t end = HW_MIN((index + 1) * FUNCS_PER_CHUNK, sweep->analyzer->binary->funcs.count);
    sweep->chunks.at[index].worker = worker;
    for (size_t id = index * FUNCS_PER_CHUNK; id < end; id++)
        HW_TRY(sweep_func(sweep, (uint32_t)id, &sweep->chunks.at[index]));
    return NULL;
}

static hw_error *mark_hot_blocks(struct sweep *sweep)
{
    const struct hw_analyzer *analyzer = sweep->analyzer;
    sweep->hot_blocks.size = analyzer->code_end;
    sweep->hot_blocks.bits = HW_NEED(calloc(hw_bit_words(analyzer->code_end), 8));
    HW_EACH (body, &analyzer->analysis->bodies)
        HW_EACH (block, &body->hot_blocks)
            hw_bit_set(sweep->hot_blocks.bits,
                       body->code.address + body->layout->counts->cfg->blocks[*block].offset);
    return NULL;
}

hw_error *hw_find_code_refs(struct hw_analyzer *analyzer)
{
    struct hw_analysis *analysis = analyzer->analysis;
    HW_SCOPED(sweep_free) struct sweep sweep = {analyzer};
    HW_TRY(mark_hot_blocks(&sweep));
    HW_TRY(hw_vec_resize(&sweep.chunks, analyzer->binary->funcs.count / FUNCS_PER_CHUNK + 1));
    HW_TRY(hw_vec_resize(&sweep.findings, sweep.chunks.count));
    HW_EACH (chunk, &sweep.chunks)
        chunk->found = &sweep.findings.at[chunk - sweep.chunks.at];
    HW_TRY(hw_mark_initial_holders(analyzer));
    HW_TRY(hw_parallel_for(analyzer->env, sweep.chunks.count, sweep_chunk, &sweep));
    HW_TRY(hw_follow_holders(analyzer, sweep.findings.at, sweep.findings.count));
    HW_TRY(hw_freeze_embedded_code(analyzer, sweep.findings.at, sweep.findings.count));
    HW_EACH (chunk, &sweep.chunks)
        HW_EACH (constant, &chunk->stored)
            hw_ref_at(analysis, constant->site)->uses = constant->uses;
    HW_EACH (chunk, &sweep.chunks) {
        HW_TRY(hw_vec_append(&analysis->refs, chunk->found->refs.at, chunk->found->refs.count));
        HW_TRY(hw_vec_append(&analysis->transfers, chunk->transfers.at, chunk->transfers.count));
        hw_vec_free(&chunk->transfers);
        HW_EACH (address, &chunk->frozen)
            hw_freeze_at(analyzer, *address, HW_SKIP_UNDECODABLE);
    }
    return hw_sort_by(&analysis->refs, site);
}
