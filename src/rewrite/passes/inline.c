// Replaces calls with the leaves of their callees. That saves two taken transfers, an entry in the
// CPU's table of branches, and mostly a cache line. The calls that save the most for each byte come
// first, until the new code has grown by a twentieth.
#include "rewrite/passes/leaf.h"
#include "rewrite/passes/passes.h"

// Calls in code that fits the CPU's first cache cost too little to be worth a frame in a backtrace.
enum { GROWTH_DIVISOR = 20, FIRST_CACHE_SIZE = 32 << 10 };

struct candidate {
    double worth;
    uint32_t size;
};

struct inliner {
    struct hw_ir *ir;
    HW_VEC(struct hw_leaf) leaves; // by function of the IR
    HW_VEC(struct candidate) candidates;
    double worth_limit; // a call has to be worth more
};

static void inliner_free(struct inliner *inliner)
{
    HW_EACH (leaf, &inliner->leaves) {
        hw_vec_free(&leaf->code.insns);
        hw_vec_free(&leaf->code.blocks);
    }
    hw_vec_free(&inliner->leaves);
    hw_vec_free(&inliner->candidates);
}

static hw_error *find_leaf(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct inliner *inliner = context;
    return hw_find_leaf(inliner->ir->analysis, &inliner->ir->funcs.at[index],
                        &inliner->leaves.at[index]);
}

// The leaf that could take the place of an instruction, or NULL.
static const struct hw_leaf *leaf_for(const struct inliner *inliner, const struct hw_ir_func *func,
                                      const struct hw_ir_block *block, uint32_t at)
{
    const struct hw_ir_insn *call = &func->insns.at[at];
    if (call->form != HW_IR_CALL || !hw_may_splice(func, block, at))
        return NULL;
    const struct hw_ir_func *callee = hw_ir_func_at(inliner->ir, call->target);
    if (!callee || callee == func)
        return NULL;
    const struct hw_leaf *leaf = &inliner->leaves.at[callee - inliner->ir->funcs.at];
    return leaf->saving > 0 ? leaf : NULL;
}

static double worth_of(const struct hw_ir_func *func, const struct hw_ir_block *block,
                       const struct hw_leaf *leaf)
{
    if (func->body->layout->is_shuffled)
        return __builtin_inf();
    return (double)hw_ir_counts(func)->blocks[block->source].executed * leaf->saving / leaf->size;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return HW_COMPARE(b->worth, a->worth);
}

static hw_error *set_limit(struct inliner *inliner)
{
    int64_t room = 0;
    HW_EACH (func, &inliner->ir->funcs) {
        HW_EACH (block, &func->blocks) {
            if (block->part == HW_PART_FIRST)
                room += hw_ir_counts(func)->cfg->blocks[block->source].size;
            for (uint32_t at = block->first; at < block->first + block->count; at++) {
                const struct hw_leaf *leaf = leaf_for(inliner, func, block, at);
                if (leaf && !func->body->layout->is_shuffled)
                    HW_TRY(hw_vec_push(&inliner->candidates,
                                       {worth_of(func, block, leaf), leaf->size}));
            }
        }
    }
    room = room > FIRST_CACHE_SIZE ? room / GROWTH_DIVISOR : 0;
    hw_sort_with(&inliner->candidates, compare_candidates);
    HW_EACH (candidate, &inliner->candidates)
        if ((room -= candidate->size) < 0)
            inliner->worth_limit = HW_MAX(inliner->worth_limit, candidate->worth);
    return NULL;
}

static hw_error *inline_into(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct inliner *inliner = context;
    struct hw_ir_func *func = &inliner->ir->funcs.at[index];
    HW_SCOPED(hw_splicer_free) struct hw_splicer splicer = {func};
    HW_EACH (block, &func->blocks) {
        HW_TRY(hw_splice_block(&splicer, block));
        for (uint32_t at = block->first; at < block->first + block->count; at++) {
            const struct hw_leaf *leaf = leaf_for(inliner, func, block, at);
            if (!leaf || worth_of(func, block, leaf) <= inliner->worth_limit)
                continue;
            HW_TRY(hw_splice(&splicer, at, &leaf->code));
            func->insns.at[at].form = HW_IR_GONE;
            func->inlined_calls++;
        }
    }
    return hw_splice_finish(&splicer);
}

hw_error *hw_inline_calls(struct hw_ir *ir, const struct hw_env *env)
{
    if (!ir->analysis->backend->frame_use)
        return NULL;
    HW_SCOPED(inliner_free) struct inliner inliner = {ir};
    HW_TRY(hw_vec_resize(&inliner.leaves, ir->funcs.count));
    HW_TRY(hw_parallel_for_many(env, ir->funcs.count, find_leaf, &inliner));
    HW_TRY(set_limit(&inliner));
    return hw_parallel_for_many(env, ir->funcs.count, inline_into, &inliner);
}
