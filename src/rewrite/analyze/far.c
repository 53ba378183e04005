// The new code follows the whole image, so in a large one a jump does not reach from everywhere.
// A far jump does, but it is longer than an instruction, needs a free register, and may have to
// land on a mark. This decides where such detours stand, and which blocks a copy needs so that it
// has a way out at each of its exits.
#include "rewrite/analyze/analyzer.h"
#include "rewrite/ir.h"
#include "rewrite/unwind/cfi.h"

// What lies between the image and the new code, or after that and within its reach.
enum { GAPS = 6 << 20, TARGET_COUNTS = 16 << 20 };

static const struct hw_cfg *cfg_of(const struct hw_body *body)
{
    return body->layout->counts->cfg;
}

// New segments keep the differences between address and offset of the first segment and of the
// code, which leaves a gap as large as those differ.
static uint64_t spread_of_biases(const struct hw_binary *binary)
{
    int64_t least = INT64_MAX, most = 0;
    HW_EACH (segment, &binary->segments) {
        int64_t bias = (int64_t)(segment->p_vaddr - segment->p_offset);
        least = segment->p_type == PT_LOAD ? HW_MIN(least, bias) : least;
        most = segment->p_type == PT_LOAD && segment->p_flags & PF_X ? HW_MAX(most, bias) : most;
    }
    return most > least ? (uint64_t)(most - least) : 0;
}

// The size of a copy is not known yet, so this is a generous one.
static uint64_t room_for(const struct hw_func_layout *func, bool needs_cold_blocks)
{
    enum { GROWTH = 2, GROWTH_BY_COUNTERS = 8 };
    const struct hw_cfg *cfg = func->counts->cfg;
    uint64_t size = 0;
    for (uint32_t i = 0; i < (needs_cold_blocks ? cfg->block_count : func->hot_count); i++)
        size += cfg->blocks[needs_cold_blocks ? i : func->blocks[i]].size;
    return size * (func->is_whole ? GROWTH_BY_COUNTERS : GROWTH);
}

void hw_find_near_start(struct hw_analyzer *analyzer, const struct hw_layout *layout)
{
    if (!analyzer->backend->far_jumps)
        return;
    uint64_t start = analyzer->image_end + spread_of_biases(analyzer->binary) + GAPS;
    start += layout->funcs.count && layout->funcs.at->is_whole ? TARGET_COUNTS : 0;
    uint64_t hot_size = 0, most_size = 0, reach = analyzer->backend->jump_reach;
    HW_EACH (func, &layout->funcs) {
        hot_size += room_for(func, false);
        most_size += room_for(func, true);
    }
    if (start + hot_size > reach + analyzer->code_start)
        analyzer->analysis->near_start = start + most_size - reach;
}

struct siting {
    const struct hw_analyzer *analyzer;
    struct hw_address_set targets; // whatever bytes of code may branch to
};

// Nothing may lead into a detour, and all of it has to unwind as its start does.
static bool has_room(const struct siting *siting, const struct hw_body *body,
                     const struct hw_cfi *cfi, const struct hw_op *first)
{
    const struct hw_analyzer *analyzer = siting->analyzer;
    const struct hw_far_jumps *far = analyzer->backend->far_jumps;
    for (const struct hw_op *op = first; hw_op_end(op) < first->offset + far->size; op++)
        if (hw_op_is_transfer(op) || op[1].kind == HW_OP_ADDRESS ||
            hw_address_set_has(&analyzer->referenced, body->code.address + op[1].offset) ||
            hw_address_set_has(&siting->targets, body->code.address + op[1].offset) ||
            (cfi->rows.count && hw_cfi_row_at(cfi, op->offset) != hw_cfi_row_at(cfi, op[1].offset)))
            return false;
    return far->make_detour(analyzer->binary, body->code.address + first->offset,
                            &(struct hw_ir_insn){0});
}

static hw_error *find_detours(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct siting *siting = context;
    const struct hw_analyzer *analyzer = siting->analyzer;
    const struct hw_binary *binary = analyzer->binary;
    struct hw_body *body = &analyzer->analysis->bodies.at[index];
    if (!hw_body_moves(body) || hw_is_near(analyzer->analysis, body->code.address))
        return NULL;
    struct hw_frame frame;
    HW_SCOPED(hw_cfi_free) struct hw_cfi cfi = {0};
    uint32_t fde = binary->funcs.at[body->func].fde, size = analyzer->backend->far_jumps->size;
    if (fde != HW_NONE) {
        HW_TRY(hw_frame_read(binary->elf, &binary->fdes.at[fde], &frame));
        HW_TRY(hw_cfi_read(&cfi, &frame));
    }
    // An indirect jump may lead into the middle of any block but the first, where callers arrive.
    uint32_t count = hw_jumps_indirectly(body) ? 1 : cfg_of(body)->block_count;
    HW_EACH_OF (block, cfg_of(body)->blocks, count)
        HW_EACH_OP (op, body, block)
            if (op->offset + size <= block->offset + block->size &&
                has_room(siting, body, &cfi, op)) {
                HW_TRY(hw_vec_push(&body->far_detours, op->offset));
                break;
            }
    return NULL;
}

// The CFGs know of the branches in functions, but not of those that are marked as data.
static hw_error *find_targets(struct siting *siting)
{
    const struct hw_binary *binary = siting->analyzer->binary;
    HW_SCOPED(hw_vec_free) hw_u64_vec sources = {0};
    HW_EACH (body, &siting->analyzer->analysis->bodies)
        HW_EACH (op, &body->ops)
            hw_bit_set(siting->targets.bits, body->code.address + op->offset);
    HW_EACH (section, &binary->sections)
        if (hw_section_is_code(section))
            HW_TRY(binary->arch->find_branches(
                (struct hw_code){section->data, section->address, section->size}, &siting->targets,
                &sources));
    HW_EACH (body, &siting->analyzer->analysis->bodies)
        HW_EACH (op, &body->ops)
            hw_bit_clear(siting->targets.bits, body->code.address + op->offset);
    HW_EACH (source, &sources) {
        struct hw_code code = hw_binary_bytes(binary, *source);
        struct hw_insn insn;
        if (binary->arch->decode(code.bytes, code.size, *source, &insn) &&
            insn.target < siting->targets.size)
            hw_bit_set(siting->targets.bits, insn.target);
    }
    return NULL;
}

hw_error *hw_find_far_detours(struct hw_analyzer *analyzer)
{
    if (!analyzer->analysis->near_start)
        return NULL;
    HW_AUTO(free) uint64_t *bits = HW_NEED(calloc(hw_bit_words(analyzer->code_end), 8));
    struct siting siting = {analyzer, {.size = analyzer->code_end, .bits = bits}};
    HW_TRY(find_targets(&siting));
    return hw_parallel_for_many(analyzer->env, analyzer->analysis->bodies.count, find_detours,
                                &siting);
}

struct reach {
    struct hw_analysis *analysis;
    struct hw_address_set barred; // the blocks that cannot be copied
    hw_u32_vec blocks;            // scratch
    hw_u64_vec runs;              // scratch: a bit for each block
    bool has_changed;
};

static void reach_free(struct reach *reach)
{
    free(reach->barred.bits);
    hw_vec_free(&reach->blocks);
    hw_vec_free(&reach->runs);
}

static uint64_t start_of(const struct hw_body *body, uint32_t block)
{
    return body->code.address + cfg_of(body)->blocks[block].offset;
}

static hw_error *copy_too(struct reach *reach, struct hw_body *body, uint32_t block)
{
    if (block == HW_NONE || hw_is_copied(reach->analysis, start_of(body, block)) ||
        hw_address_set_has(&reach->barred, start_of(body, block)) ||
        hw_is_anchored(body, &cfg_of(body)->blocks[block]))
        return NULL;
    hw_bit_set(reach->analysis->copied.bits, start_of(body, block));
    return hw_vec_push(&body->hot_blocks, block);
}

static void bar(struct reach *reach, uint64_t block_start)
{
    hw_bit_clear(reach->analysis->copied.bits, block_start);
    hw_bit_set(reach->barred.bits, block_start);
    reach->has_changed = true;
}

// A block that the copy has no way to becomes a part of it. Failing that, `block` cannot be one.
static hw_error *check_exit(struct reach *reach, struct hw_body *body, uint32_t block,
                            struct hw_ir_insn exit)
{
    if (hw_fit_transfer(reach->analysis, &exit))
        return NULL;
    if (exit.target - body->code.address < body->code.size)
        HW_TRY(copy_too(reach, body,
                        hw_block_starting_at(cfg_of(body), exit.target - body->code.address)));
    if (!hw_is_copied(reach->analysis, exit.target))
        bar(reach, start_of(body, block));
    return NULL;
}

static hw_error *check_exits(struct reach *reach, struct hw_body *body, uint32_t block)
{
    const struct hw_op *last = NULL;
    HW_EACH_OP (op, body, &cfg_of(body)->blocks[block]) {
        last = op;
        struct hw_ir_insn insn = hw_lift_op(body, op);
        if (insn.form == HW_IR_BRANCH) // it goes by way of a stub
            insn = (struct hw_ir_insn){insn.target, .form = HW_IR_JUMP, .role = HW_ROLE_JUMP};
        if (hw_op_is_direct(op))
            HW_TRY(check_exit(reach, body, block, insn));
    }
    return hw_op_falls_through(last) ? check_exit(reach, body, block, hw_jump_past(body, last))
                                     : NULL;
}

// The second pass lets a barred block bar those that lead to it, without another round for each.
static hw_error *check_body(struct reach *reach, struct hw_body *body)
{
    hw_u32_vec *blocks = &body->hot_blocks;
    for (size_t i = 0; i < blocks->count; i++)
        HW_TRY(check_exits(reach, body, blocks->at[i]));
    for (size_t i = blocks->count; reach->has_changed && i-- > 0;)
        HW_TRY(check_exits(reach, body, blocks->at[i]));
    if (!hw_is_copied(reach->analysis, body->code.address))
        body->skip = HW_SKIP_FAR;
    size_t kept = 0;
    HW_EACH (block, blocks) {
        if (!hw_body_moves(body))
            bar(reach, start_of(body, *block));
        if (hw_is_copied(reach->analysis, start_of(body, *block)))
            blocks->at[kept++] = *block;
    }
    blocks->count = kept;
    return NULL;
}

// Copies have to reach each other. One that could not be entered again had better not be left.
static hw_error *choose_blocks(struct reach *reach, struct hw_body *body, int64_t *room)
{
    if ((*room -= (int64_t)room_for(body->layout, true)) < 0) {
        body->skip = HW_SKIP_FAR;
        return NULL;
    }
    HW_EACH (block, &body->hot_blocks)
        hw_bit_set(reach->analysis->copied.bits, start_of(body, *block));
    if (!hw_is_near(reach->analysis, body->code.address) && hw_jumps_indirectly(body))
        for (uint32_t block = 0; block < cfg_of(body)->block_count; block++)
            HW_TRY(copy_too(reach, body, block));
    return NULL;
}

static hw_error *note_running(struct reach *reach, uint32_t block)
{
    if (hw_bit(reach->runs.at, block))
        return NULL;
    hw_bit_set(reach->runs.at, block);
    return hw_vec_push(&reach->blocks, block);
}

// Keeps only the detours that execution can come to.
static hw_error *prune_detours(struct reach *reach, struct hw_body *body)
{
    const struct hw_cfg *cfg = cfg_of(body);
    reach->blocks.count = reach->runs.count = 0;
    HW_TRY(hw_vec_resize(&reach->runs, hw_bit_words(cfg->block_count)));
    for (uint32_t id = 0; id < cfg->block_count; id++)
        if (id == 0 || cfg->blocks[id].is_entry || cfg->blocks[id].is_landing_pad ||
            !hw_is_copied(reach->analysis, start_of(body, id)))
            HW_TRY(note_running(reach, id));
    for (size_t i = 0; i < reach->blocks.count; i++) {
        const struct hw_block *block = &cfg->blocks[reach->blocks.at[i]];
        if (!hw_is_copied(reach->analysis, start_of(body, reach->blocks.at[i])) ||
            !hw_detour_site(reach->analysis, body, block))
            HW_EACH_OF (to, cfg->edges + block->first_edge, block->edge_count)
                HW_TRY(note_running(reach, *to));
    }
    size_t kept = 0;
    HW_EACH (offset, &body->far_detours)
        if (hw_bit(reach->runs.at, hw_block_at(cfg, *offset)))
            body->far_detours.at[kept++] = *offset;
    body->far_detours.count = kept;
    return NULL;
}

hw_error *hw_check_ways_out(struct hw_analyzer *analyzer)
{
    struct hw_analysis *analysis = analyzer->analysis;
    if (!analysis->near_start)
        return NULL;
    HW_SCOPED(reach_free) struct reach reach = {analysis, .has_changed = true};
    analysis->copied.size = reach.barred.size = analyzer->code_end;
    analysis->copied.bits = HW_NEED(calloc(hw_bit_words(analyzer->code_end), 8));
    reach.barred.bits = HW_NEED(calloc(hw_bit_words(analyzer->code_end), 8));
    int64_t room = analyzer->backend->jump_reach - GAPS;
    HW_EACH (body, &analysis->bodies)
        HW_TRY(hw_body_moves(body) ? choose_blocks(&reach, body, &room) : NULL);
    while (reach.has_changed) {
        reach.has_changed = false;
        HW_EACH (body, &analysis->bodies)
            HW_TRY(hw_body_moves(body) ? check_body(&reach, body) : NULL);
    }
    HW_EACH (body, &analysis->bodies)
        HW_TRY(hw_body_moves(body) && body->far_detours.count ? prune_detours(&reach, body) : NULL);
    return NULL;
}

uint64_t hw_past_veneer(const struct hw_analysis *analysis, uint64_t target)
{
    uint64_t callee = analysis->backend->far_jumps->veneer_target(analysis->binary, target);
    return hw_is_copied(analysis, callee) ? callee : target;
}

bool hw_fit_transfer(const struct hw_analysis *analysis, struct hw_ir_insn *insn)
{
    if (hw_is_near(analysis, insn->target) || hw_is_copied(analysis, insn->target))
        return true;
    insn->target = hw_past_veneer(analysis, insn->target);
    if (hw_is_copied(analysis, insn->target))
        return true;
    return (insn->role != HW_ROLE_JUMP && hw_go_through_slot(analysis, insn)) ||
           analysis->backend->far_jumps->lengthen(analysis->binary, insn);
}
