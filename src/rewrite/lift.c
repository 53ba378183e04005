#include "rewrite/ir.h"

struct hw_ir_insn hw_lift_op(const struct hw_body *body, const struct hw_op *op)
{
    struct hw_ir_insn insn = {
        .origin = op->offset,
        .size = op->size,
        .form = op->kind == HW_OP_NOP ? HW_IR_GONE : HW_IR_COPY,
        .condition = op->condition,
        .field = op->field,
        .role = hw_op_is_transfer(op) ? HW_ROLE_TRANSFER : HW_ROLE_PLAIN,
        .is_way_in = true,
    };
    if (hw_op_is_direct(op)) {
        insn.form = op->kind == HW_OP_CALL     ? HW_IR_CALL
                    : op->kind == HW_OP_BRANCH ? HW_IR_BRANCH
                                               : HW_IR_JUMP;
        insn.target = hw_op_target(op, body->code.address);
    }
    return insn;
}

bool hw_go_through_slot(const struct hw_analysis *analysis, struct hw_ir_insn *insn)
{
    const struct hw_binary *binary = analysis->binary;
    uint32_t func = hw_func_at(binary, insn->target);
    uint64_t slot = func != HW_NONE && binary->funcs.at[func].is_plt
                        ? analysis->backend->plt_slot(binary, insn->target)
                        : 0;
    if (slot) {
        insn->form = insn->form == HW_IR_CALL ? HW_IR_SLOT_CALL : HW_IR_SLOT_JUMP;
        insn->target = slot;
    }
    return slot;
}

struct hw_ir_insn hw_jump_past(const struct hw_body *body, const struct hw_op *op)
{
    bool is_last = hw_op_end(op) >= body->code.size;
    return (struct hw_ir_insn){
        .target = body->code.address + hw_op_end(op),
        .origin = is_last ? op->offset : hw_op_end(op),
        .form = HW_IR_JUMP,
        .role = HW_ROLE_JUMP,
        .follows_call = is_last && (op->kind == HW_OP_CALL || op->kind == HW_OP_INDIRECT_CALL),
    };
}

static hw_error *lift_block(struct hw_ir_func *func, uint32_t id)
{
    const struct hw_body *body = func->body;
    uint32_t first = (uint32_t)func->insns.count;
    const struct hw_op *last = NULL;
    HW_EACH_OP (op, body, &hw_ir_counts(func)->cfg->blocks[id]) {
        HW_TRY(hw_vec_push(&func->insns, hw_lift_op(body, op)));
        last = op;
    }
    if (hw_op_falls_through(last))
        HW_TRY(hw_vec_push(&func->insns, hw_jump_past(body, last)));
    return hw_vec_push(&func->blocks, {id, first, (uint32_t)func->insns.count - first});
}

static hw_error *lift_func(void *context, size_t index, HW_UNUSED unsigned worker)
{
    struct hw_ir_func *func = &((struct hw_ir *)context)->funcs.at[index];
    const hw_u32_vec *hot = &func->body->hot_blocks;
    size_t expected = 0; // each block may gain a jump
    HW_EACH (block, hot)
        expected += hw_ir_counts(func)->cfg->blocks[*block].insn_count + 1;
    HW_TRY(hw_vec_reserve(&func->insns, expected));
    HW_TRY(hw_vec_reserve(&func->blocks, hot->count));
    HW_EACH (block, hot)
        HW_TRY(lift_block(func, *block));
    return NULL;
}

hw_error *hw_lift(const struct hw_analysis *analysis, const hw_u32_vec *order,
                  const struct hw_env *env, struct hw_ir *ir)
{
    ir->analysis = analysis;
    HW_TRY(hw_vec_resize(&ir->index_of, analysis->binary->funcs.count));
    HW_EACH (index, &ir->index_of)
        *index = HW_NONE;
    for (size_t i = 0; i < (order ? order->count : analysis->bodies.count); i++) {
        const struct hw_body *body = &analysis->bodies.at[order ? order->at[i] : i];
        if (hw_body_moves(body)) {
            ir->index_of.at[body->func] = (uint32_t)ir->funcs.count;
            HW_TRY(hw_vec_push(&ir->funcs, {body}));
        }
    }
    return hw_parallel_for_many(env, ir->funcs.count, lift_func, ir);
}

const struct hw_ir_func *hw_ir_func_at(const struct hw_ir *ir, uint64_t address)
{
    uint32_t id = hw_func_holding(ir->analysis->binary, address);
    if (id == HW_NONE || ir->index_of.at[id] == HW_NONE)
        return NULL;
    const struct hw_ir_func *func = &ir->funcs.at[ir->index_of.at[id]];
    return func->body->code.address == address ? func : NULL;
}

void hw_ir_free(struct hw_ir *ir)
{
    HW_EACH (func, &ir->funcs) {
        hw_vec_free(&func->insns);
        hw_vec_free(&func->blocks);
        hw_vec_free(&func->cases);
    }
    hw_vec_free(&ir->funcs);
    hw_vec_free(&ir->index_of);
}
