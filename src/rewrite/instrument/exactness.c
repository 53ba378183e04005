// Which functions are counted exactly, which may lose counts, and which have no counters.
#include "rewrite/instrument/instrumenter.h"

const char *hw_leak_reason(enum hw_leak leak)
{
    static const char *const reasons[] = {HW_LEAKS(HW_TEXT_OF)};
    return reasons[leak];
}

// The addresses of code that the input holds, in order.
struct known {
    hw_u64_vec labels;   // those that now lead to a copy
    hw_u64_vec pointers; // the others
    hw_u64_vec reached;  // scratch: a bit for each block
};

static void known_free(struct known *known)
{
    hw_vec_free(&known->labels);
    hw_vec_free(&known->pointers);
    hw_vec_free(&known->reached);
}

static hw_error *list_known(const struct hw_instrumenter *it, struct known *known)
{
    struct hw_symtab dynsym;
    HW_TRY(hw_elf_symtab(it->binary->elf, SHT_DYNSYM, &dynsym));
    HW_EACH_OF (symbol, dynsym.entries, dynsym.count)
        HW_TRY(hw_vec_push(&known->pointers, symbol->st_value));
    HW_EACH (ref, &it->analysis.refs)
        HW_TRY(hw_vec_push(ref->kind == HW_REF_LABEL ? &known->labels : &known->pointers,
                           ref->target));
    HW_TRY(hw_sort_distinct(&known->labels));
    return hw_sort_distinct(&known->pointers);
}

static bool is_padding(const struct hw_body *body, const struct hw_block *block)
{
    return hw_op_at(body, body->code.address + block->offset)->kind == HW_OP_NOP ||
           block->exit == HW_EXIT_TRAP;
}

// Whether the original of a block jumps to its copy before it does anything that is counted.
static bool leaves_at_once(const struct hw_analysis *analysis, const struct hw_body *body,
                           const struct hw_block *block)
{
    const struct hw_op *detour = hw_detour_site(analysis, body, block);
    for (const struct hw_op *op = NULL; detour && (op = hw_next_op(body, block, op)) != detour;)
        if (hw_op_is_transfer(op))
            return false;
    return detour;
}

static bool has_own_table(const struct hw_ir_func *func, const struct hw_block *block)
{
    HW_EACH_OF (insn, func->insns.at, func->cases.count ? func->insns.count : 0)
        if (insn->form == HW_IR_DISPATCH && insn->origin - block->offset < block->size)
            return true;
    return false;
}

// A jump that was not understood is mostly a tail call. The sign of a table is code that nothing
// else leads to.
static bool may_jump_to_original(const struct hw_analysis *analysis, const struct hw_ir_func *func,
                                 struct known *known)
{
    const struct hw_body *body = func->body;
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    bool has_unknown_jump = false;
    HW_EACH_OF (block, cfg->blocks, cfg->block_count) {
        has_unknown_jump |= block->exit == HW_EXIT_INDIRECT_JUMP;
        bool has_old_table = block->exit == HW_EXIT_TABLE && !has_own_table(func, block);
        HW_EACH_OF (to, cfg->edges + block->first_edge, block->edge_count) {
            hw_bit_set(known->reached.at, *to);
            if (has_old_table && *to && !leaves_at_once(analysis, body, &cfg->blocks[*to]) &&
                !hw_sorted_has(&known->labels, body->code.address + cfg->blocks[*to].offset))
                return true;
        }
    }
    for (uint32_t id = 1; has_unknown_jump && id < cfg->block_count; id++) {
        const struct hw_block *block = &cfg->blocks[id];
        if (!hw_bit(known->reached.at, id) && !block->is_entry && !block->is_landing_pad &&
            !is_padding(body, block) &&
            !hw_sorted_has(&known->labels, body->code.address + block->offset))
            return true;
    }
    return false;
}

static enum hw_leak leak_of(const struct hw_analysis *analysis, const struct hw_ir_func *func,
                            const struct hw_probed_func *probed, struct known *known)
{
    const struct hw_body *body = func->body;
    if (body->hot_blocks.count < body->layout->counts->cfg->block_count)
        return HW_LEAK_ANCHORED;
    if (may_jump_to_original(analysis, func, known))
        return HW_LEAK_JUMP;
    // Code without counters cannot be made to call a far copy.
    bool is_missed = !hw_is_near(analysis, body->code.address) &&
                     !leaves_at_once(analysis, body, body->layout->counts->cfg->blocks);
    return is_missed || (!probed->patch_size && hw_sorted_has(&known->pointers, body->code.address))
               ? HW_LEAK_NO_PATCH
               : HW_LEAK_NONE;
}

hw_error *hw_measure_exactness(const struct hw_instrumenter *it, struct hw_exactness *exactness)
{
    HW_SCOPED(known_free) struct known known = {0};
    HW_TRY(list_known(it, &known));
    const struct hw_probed_func *probed = it->probed.at;
    HW_EACH (body, &it->analysis.bodies) {
        if (!body->layout)
            continue;
        hw_func_group_add(&exactness->by_skip[body->skip], body->func, body->code.size);
        exactness->weight += body->code.size;
        if (!hw_body_moves(body))
            continue;
        known.reached.count = 0;
        HW_TRY(hw_vec_resize(&known.reached, hw_bit_words(body->layout->counts->cfg->block_count)));
        const struct hw_ir_func *func = &it->ir.funcs.at[probed - it->probed.at];
        hw_func_group_add(&exactness->by_leak[leak_of(&it->analysis, func, probed, &known)],
                          body->func, body->code.size);
        exactness->indirect_sites += probed++->indirect_sites;
    }
    exactness->counters = it->descriptor.edges.count;
    return NULL;
}
