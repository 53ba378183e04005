#include "rewrite/passes/leaf.h"

enum { MAX_SIZE = 256, MAX_BLOCKS = 32, TRANSFER_SIZE = 4, RARE = 16 };

struct cutter {
    const struct hw_analysis *analysis;
    const struct hw_ir_func *func;
    const struct hw_func_counts *counts;
    struct hw_leaf *leaf;
    struct hw_ir_func *code;
    const struct hw_ir_block *kept[MAX_BLOCKS];
    uint32_t first_insn[MAX_BLOCKS]; // of each in the leaf
    size_t count;
};

static enum hw_frame_use frame_use(const struct cutter *cutter, const struct hw_ir_insn *insn)
{
    if (insn->form != HW_IR_COPY)
        return insn->form == HW_IR_CALL || insn->form == HW_IR_SLOT_CALL ? HW_FRAME_USED
                                                                         : HW_FRAME_UNUSED;
    enum hw_frame_use use = cutter->analysis->backend->frame_use(
        (struct hw_code){cutter->func->body->code.bytes + insn->origin,
                         hw_ir_input(cutter->func, insn), insn->size});
    return insn->role == HW_ROLE_TRANSFER && use != HW_FRAME_RETURN ? HW_FRAME_USED : use;
}

static size_t index_at(const struct cutter *cutter, uint64_t address)
{
    size_t index = 0;
    while (index < cutter->count &&
           hw_ir_block_address(cutter->func, cutter->kept[index]) != address)
        index++;
    return index;
}

static bool is_kept(const struct cutter *cutter, uint64_t address)
{
    return index_at(cutter, address) < cutter->count;
}

// A jump that was dropped still has its target.
static bool goes_somewhere(const struct hw_ir_insn *insn)
{
    return insn->form == HW_IR_BRANCH || insn->form == HW_IR_JUMP ||
           (insn->form == HW_IR_GONE && insn->target);
}

static void try_block(struct cutter *cutter, const struct hw_ir_block *block)
{
    const struct hw_block_count *counts = cutter->counts->blocks;
    bool has_guard = block != hw_vec_last(&cutter->func->blocks) && block[1].part == HW_PART_MORE;
    if (cutter->count == MAX_BLOCKS || block->loop_length || has_guard ||
        counts[block->source].executed < counts[0].executed / RARE ||
        cutter->counts->cfg->blocks[block->source].exit == HW_EXIT_TRAP)
        return;
    uint32_t size = cutter->leaf->size;
    HW_EACH_INSN (insn, cutter->func, block) {
        size += hw_ir_is_transfer(insn) ? TRANSFER_SIZE : insn->form == HW_IR_COPY ? insn->size : 0;
        if (size > MAX_SIZE || frame_use(cutter, insn) == HW_FRAME_USED)
            return;
    }
    cutter->kept[cutter->count++] = block;
    cutter->leaf->size = size;
}

static void try_target(struct cutter *cutter, uint64_t target)
{
    if (is_kept(cutter, target))
        return;
    // Blocks that lie further on are seldom on the way from the entry.
    HW_EACH_OF (block, cutter->func->blocks.at, HW_MIN(cutter->func->blocks.count, 4 * MAX_BLOCKS))
        if (block->part == HW_PART_FIRST && hw_ir_block_address(cutter->func, block) == target)
            try_block(cutter, block);
}

static int compare_blocks(const void *left, const void *right)
{
    return HW_COMPARE(*(const struct hw_ir_block *const *)left,
                      *(const struct hw_ir_block *const *)right);
}

static void choose_blocks(struct cutter *cutter)
{
    try_block(cutter, cutter->func->blocks.at);
    for (size_t i = 0; i < cutter->count; i++)
        HW_EACH_INSN (insn, cutter->func, cutter->kept[i])
            if (goes_somewhere(insn))
                try_target(cutter, insn->target);
    hw_sort_short(cutter->kept, cutter->count, compare_blocks);
}

// A way out adds two jumps to the call and the return, where the way through saves both.
static double saving_of(const struct cutter *cutter)
{
    const struct hw_func_counts *counts = cutter->counts;
    double left = 0;
    for (size_t i = 0; i < cutter->count; i++) {
        const struct hw_block *block = &counts->cfg->blocks[cutter->kept[i]->source];
        for (uint32_t edge = block->first_edge; edge < block->first_edge + block->edge_count;
             edge++)
            if (!is_kept(cutter, cutter->func->body->code.address +
                                     counts->cfg->blocks[counts->cfg->edges[edge]].offset))
                left += (double)counts->edges[edge].count;
    }
    return 1 - 2 * left / (double)HW_MAX(counts->blocks[0].executed, 1);
}

static hw_error *start_part(struct cutter *cutter, enum hw_part part)
{
    return hw_vec_push(&cutter->code->blocks,
                       {.first = (uint32_t)cutter->code->insns.count, .part = part});
}

static hw_error *add(struct cutter *cutter, struct hw_ir_insn insn)
{
    insn.is_way_in = false;
    hw_vec_last(&cutter->code->blocks)->count++;
    return hw_vec_push(&cutter->code->insns, insn);
}

static hw_error *add_return(struct cutter *cutter, uint32_t inlined, bool is_last)
{
    return add(cutter, (struct hw_ir_insn){HW_SPLICE_END, .inlined = inlined,
                                           .form = is_last ? HW_IR_GONE : HW_IR_JUMP,
                                           .role = inlined ? HW_ROLE_TRANSFER : HW_ROLE_JUMP,
                                           .is_local = true});
}

// Calls where `jump` would have gone.
static hw_error *add_resume(struct cutter *cutter, struct hw_ir_insn jump, enum hw_part part,
                            bool is_last)
{
    bool has_slot = jump.form == HW_IR_SLOT_JUMP;
    HW_TRY(start_part(cutter, part));
    HW_TRY(
        add(cutter, (struct hw_ir_insn){
                        jump.target, .inlined = has_slot ? jump.inlined : (uint32_t)jump.target,
                        .form = has_slot ? HW_IR_SLOT_CALL : HW_IR_CALL, .role = HW_ROLE_RESUME}));
    if (is_last)
        return NULL;
    HW_TRY(start_part(cutter, part));
    return add_return(cutter, 0, false);
}

// A branch is to lead away from the next block, and else to the way out.
static hw_error *add_end(struct cutter *cutter, struct hw_ir_insn jump, size_t next)
{
    struct hw_ir_insn *branch =
        hw_vec_last(&cutter->code->blocks)->count ? hw_vec_last(&cutter->code->insns) : NULL;
    size_t to = index_at(cutter, jump.target);
    if (branch && branch->form == HW_IR_BRANCH && jump.form != HW_IR_SLOT_JUMP &&
        is_kept(cutter, branch->target) &&
        (to == cutter->count || index_at(cutter, branch->target) == next)) {
        uint64_t taken = branch->target;
        branch->target = jump.target;
        branch->condition ^= 1;
        jump = (struct hw_ir_insn){taken, .inlined = branch->inlined, .role = HW_ROLE_JUMP};
        to = index_at(cutter, taken);
    }
    bool leaves = to == cutter->count;
    struct hw_ir_insn local = jump;
    local.form = leaves || to == next ? HW_IR_GONE : HW_IR_JUMP;
    HW_TRY(add(cutter, local));
    return leaves ? add_resume(cutter, jump, HW_PART_MORE, next == cutter->count) : NULL;
}

static hw_error *add_block(struct cutter *cutter, size_t index)
{
    cutter->first_insn[index] = (uint32_t)cutter->code->insns.count;
    HW_TRY(start_part(cutter, HW_PART_MORE));
    const struct hw_ir_block *block = cutter->kept[index];
    HW_EACH_INSN (original, cutter->func, block) {
        struct hw_ir_insn insn = *original;
        enum hw_frame_use use = frame_use(cutter, original);
        insn.inlined = (uint32_t)hw_ir_input(cutter->func, original);
        insn.form = use == HW_FRAME_LANDING ? HW_IR_GONE : insn.form;
        if (use == HW_FRAME_RETURN)
            return add_return(cutter, insn.inlined, index + 1 == cutter->count);
        if (original == &cutter->func->insns.at[block->first + block->count - 1])
            return add_end(cutter, insn, index + 1);
        HW_TRY(add(cutter, insn));
    }
    return NULL;
}

// Turns the targets from addresses of the input into indexes.
static hw_error *link_blocks(struct cutter *cutter)
{
    for (size_t i = 0, count = cutter->code->insns.count; i < count; i++) {
        struct hw_ir_insn insn = cutter->code->insns.at[i];
        if (insn.is_local || (insn.form != HW_IR_BRANCH && insn.form != HW_IR_JUMP))
            continue;
        size_t to = index_at(cutter, insn.target);
        cutter->code->insns.at[i].is_local = true;
        cutter->code->insns.at[i].target =
            to < cutter->count ? cutter->first_insn[to] : cutter->code->insns.count;
        if (to == cutter->count)
            HW_TRY(add_resume(cutter, insn, HW_PART_RARE, false));
    }
    return NULL;
}

// A function that does nothing, or only jumps on, is called so that a debugger can stop in it.
static bool does_anything(const struct hw_ir_func *code)
{
    HW_EACH (insn, &code->insns)
        if (insn->form == HW_IR_COPY || insn->form == HW_IR_BRANCH)
            return true;
    return false;
}

// The callee jumps to the places that its leaf has to call.
static bool may_resume(const struct hw_analysis *analysis, const struct hw_ir_func *code)
{
    HW_EACH (insn, &code->insns) {
        struct hw_ir_insn call = *insn;
        if (call.form == HW_IR_CALL && !hw_fit_transfer(analysis, &call))
            return false;
    }
    return true;
}

hw_error *hw_find_leaf(const struct hw_analysis *analysis, const struct hw_ir_func *func,
                       struct hw_leaf *leaf)
{
    const struct hw_binary *binary = analysis->binary;
    uint32_t fde = binary->funcs.at[func->body->func].fde;
    if (fde == HW_NONE || binary->fdes.at[fde].lsda)
        return NULL;
    struct cutter cutter = {analysis, func, hw_ir_counts(func), leaf, &leaf->code};
    choose_blocks(&cutter);
    double saving = saving_of(&cutter);
    if (cutter.count == 0 || saving < 0.5)
        return NULL;
    for (size_t i = 0; i < cutter.count; i++)
        HW_TRY(add_block(&cutter, i));
    HW_TRY(link_blocks(&cutter));
    leaf->saving = does_anything(&leaf->code) && may_resume(analysis, &leaf->code) ? saving : 0;
    return NULL;
}
