// An indirect call that mostly goes to one function compares its pointer, and calls that
// directly. The CPU then finds the target when it decodes the call, even one that it has forgotten,
// the way through the callee's original is saved, and the callee can be inlined.
#include "base/map.h"
#include "rewrite/passes/passes.h"
#include "rewrite/passes/splice.h"

// The share is taken as if there had been one more call to another, which thin profiles miss.
static const double LEAST_SHARE = 0.5, UNSEEN_CALLS = 1;

static const struct hw_ir_func *usual_callee(const struct hw_ir *ir, const struct hw_ir_func *func,
                                             uint32_t site)
{
    if (func->body->layout->is_shuffled)
        return &ir->funcs.at[hw_hash(&site, sizeof site) % ir->funcs.count];
    const struct hw_func_counts *counts = hw_ir_counts(func);
    const struct hw_call_count *best = NULL;
    double all = UNSEEN_CALLS;
    for (size_t i = hw_lower_bound(counts->calls, counts->call_count, offset, site);
         i < counts->call_count && counts->calls[i].offset == site; i++) {
        all += (double)counts->calls[i].count;
        best = !best || counts->calls[i].count > best->count ? &counts->calls[i] : best;
    }
    if (!best || best->callee == HW_NONE || best->callee_offset ||
        (double)best->count < LEAST_SHARE * all)
        return NULL;
    return hw_ir_func_at(ir, ir->analysis->binary->funcs.at[best->callee].address);
}

// A guard sets the flags. No compiler keeps them across a call or passes anything in them, but
// assembly code may. That shows after the call, or at the start of the callee.
static bool reads_old_flags(const struct hw_analysis *analysis, uint64_t address)
{
    enum { MAX_LOOKAHEAD = 16 };
    for (unsigned i = 0; i < MAX_LOOKAHEAD; i++) {
        struct hw_steps steps;
        analysis->backend->describe(analysis->binary, hw_binary_bytes(analysis->binary, address),
                                    &steps);
        if (steps.reads_flags || steps.sets_flags || !steps.size ||
            (steps.kind != HW_OP_PLAIN && steps.kind < HW_OP_BRANCH))
            return steps.reads_flags;
        address = steps.kind == HW_OP_JUMP ? steps.target : address + steps.size;
    }
    return false;
}

static hw_error *promote(const struct hw_analysis *analysis, struct hw_splicer *splicer,
                         uint32_t at, uint64_t callee)
{
    struct hw_ir_func *func = splicer->func;
    struct hw_ir_insn guard = func->insns.at[at],
                      insns[] = {
                          {3, .form = HW_IR_BRANCH, .role = HW_ROLE_GUARDED, .is_local = true},
                          {callee, .form = HW_IR_CALL, .role = HW_ROLE_GUARDED},
                          {HW_SPLICE_END, .form = HW_IR_GONE, .role = HW_ROLE_JUMP,
                           .is_local = true},
                          guard,
                          {HW_SPLICE_END, .form = HW_IR_JUMP, .role = HW_ROLE_JUMP,
                           .is_local = true},
                      };
    struct hw_ir_block parts[] = {
        {0, 0, 3, HW_PART_MORE}, {0, 3, 1, HW_PART_RARE}, {0, 4, 1, HW_PART_RARE}};
    insns[3].is_way_in = false;
    guard.form = HW_IR_GUARD;
    guard.role = HW_ROLE_GUARD;
    guard.target = callee;
    if (reads_old_flags(analysis, callee) ||
        reads_old_flags(analysis, hw_ir_input(func, &guard) + guard.size) ||
        !analysis->backend->make_guard(analysis->binary, func->body, &guard, &insns[0]))
        return NULL;
    func->insns.at[at] = guard;
    func->promoted_calls++;
    return hw_splice(
        splicer, at,
        &(struct hw_ir_func){.insns = {insns, HW_COUNT(insns)}, {parts, HW_COUNT(parts)}});
}

static bool is_indirect_call(const struct hw_ir_func *func, const struct hw_ir_insn *insn)
{
    return insn->form == HW_IR_COPY && insn->role == HW_ROLE_TRANSFER &&
           hw_op_at(func->body, hw_ir_input(func, insn))->kind == HW_OP_INDIRECT_CALL;
}

static bool has_candidate(const struct hw_ir *ir, const struct hw_ir_func *func)
{
    HW_EACH (insn, &func->insns)
        if (is_indirect_call(func, insn) && usual_callee(ir, func, insn->origin))
            return true;
    return false;
}

hw_error *hw_promote_calls(const struct hw_ir *ir, struct hw_ir_func *func)
{
    const struct hw_analysis *analysis = ir->analysis;
    if (!analysis->backend->make_guard || !has_candidate(ir, func) ||
        (analysis->backend->may_guard &&
         !analysis->backend->may_guard(analysis->binary, func->body)))
        return NULL;
    HW_SCOPED(hw_splicer_free) struct hw_splicer splicer = {func};
    HW_EACH (block, &func->blocks) {
        HW_TRY(hw_splice_block(&splicer, block));
        for (uint32_t at = block->first; at < block->first + block->count; at++) {
            const struct hw_ir_insn *call = &func->insns.at[at];
            const struct hw_ir_func *callee =
                is_indirect_call(func, call) && hw_may_splice(func, block, at)
                    ? usual_callee(ir, func, call->origin)
                    : NULL;
            if (callee)
                HW_TRY(promote(analysis, &splicer, at, callee->body->code.address));
        }
    }
    return hw_splice_finish(&splicer);
}
