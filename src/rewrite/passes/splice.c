#include "rewrite/passes/splice.h"

hw_error *hw_splice_block(struct hw_splicer *splicer, const struct hw_ir_block *block)
{
    if (!splicer->usual.blocks.at)
        HW_TRY(hw_vec_reserve(&splicer->usual.blocks, splicer->func->blocks.count));
    return hw_vec_push(&(block->part == HW_PART_RARE ? &splicer->rare : &splicer->usual)->blocks,
                       *block);
}

// Ends the last part before the instruction `at`, and starts another with it.
static hw_error *cut_before(struct hw_splicer *splicer, uint32_t at)
{
    struct hw_ir_block *last = hw_vec_last(&splicer->usual.blocks);
    if (last->first == at)
        return NULL;
    struct hw_ir_block rest = {last->source, at, last->first + last->count - at, HW_PART_MORE};
    last->count -= rest.count;
    return hw_vec_push(&splicer->usual.blocks, rest);
}

hw_error *hw_splice(struct hw_splicer *splicer, uint32_t call, const struct hw_ir_func *code)
{
    struct hw_ir_func *func = splicer->func;
    HW_TRY(cut_before(splicer, call));
    HW_TRY(cut_before(splicer, call + 1));
    struct hw_ir_block rest = splicer->usual.blocks.at[--splicer->usual.blocks.count];
    uint32_t base = (uint32_t)func->insns.count;
    HW_EACH (model, &code->insns) {
        struct hw_ir_insn insn = *model;
        bool returns = insn.role == HW_ROLE_JUMP && !insn.inlined;
        insn.origin = func->insns.at[call + returns].origin;
        if (insn.is_local)
            insn.target = insn.target == HW_SPLICE_END ? call + 1 : base + insn.target;
        HW_TRY(hw_vec_push(&func->insns, insn));
    }
    HW_EACH (part, &code->blocks)
        HW_TRY(hw_splice_block(splicer, &(struct hw_ir_block){rest.source, base + part->first,
                                                              part->count, part->part}));
    return hw_splice_block(splicer, &rest);
}

hw_error *hw_splice_finish(struct hw_splicer *splicer)
{
    struct hw_ir_func *func = splicer->func;
    func->blocks.count = 0;
    HW_TRY(hw_vec_append(&func->blocks, splicer->usual.blocks.at, splicer->usual.blocks.count));
    return hw_vec_append(&func->blocks, splicer->rare.blocks.at, splicer->rare.blocks.count);
}

void hw_splicer_free(struct hw_splicer *splicer)
{
    hw_vec_free(&splicer->usual.blocks);
    hw_vec_free(&splicer->rare.blocks);
}
