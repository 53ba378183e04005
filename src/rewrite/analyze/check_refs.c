// Draws two conclusions from the references to a function.
//
// Its own address may change only if each of them means the function and nothing else: not the base
// of a calculation, and not the place after some data.
//
// An address inside it or at its end that no jump table explains may be compared with a program
// counter, or read from, or bound code that gets copied. Such a function does not move at all.
#include "rewrite/plan.h"

// The code from the instruction on that holds `ref`. Nearly all are `lea f(%rip)` with a REX
// prefix, whose start is known without decoding the function up to there.
static struct hw_code code_from(const struct hw_plan *plan, const struct hw_ref *ref)
{
    struct hw_code lea = hw_binary_bytes(plan->binary, ref->place - 3);
    struct hw_insn insn;
    return ref->base && lea.size && (lea.bytes[0] & 0xf8) == 0x48
               ? lea
               : hw_insn_around(plan, ref->place, &insn);
}

// Whether the instruction that holds `ref` may count the distances to other code from the function.
static bool is_used_as_base(const struct hw_plan *plan, const struct hw_body *body,
                            const struct hw_ref *ref)
{
    uint32_t source = hw_func_at(plan->binary, ref->place);
    if (source != HW_NONE &&
        (source == body->func || source == plan->binary->funcs.at[body->func].parent))
        return true;
    return hw_computes_with_constant(code_from(plan, ref));
}

static void check_ref(struct hw_plan *plan, const struct hw_ref *ref)
{
    if (ref->kind == HW_REF_ENTRY)
        return;
    struct hw_body *body = hw_body_at(plan, ref->target);
    bool is_in_code = hw_is_code_address(plan, ref->place);
    if (body && ref->target != body->code.address) {
        if (ref->kind == HW_REF_POINTER || hw_op_at(body, ref->target))
            hw_body_skip(body, HW_SKIP_LABEL);
    } else if (body && is_in_code) {
        body->keeps_address = body->keeps_address || is_used_as_base(plan, body, ref);
    } else if (is_in_code && hw_func_holding(plan->binary, ref->target) == HW_NONE) {
        hw_skip_at(plan, ref->target - 1, HW_SKIP_LABEL); // the end of a range
    }
}

// A symbol that is no function may mark the end of what comes before.
static void check_label(struct hw_plan *plan, const struct hw_symbol *label)
{
    hw_pin_address(plan, label->address);
    if (label->type == STT_NOTYPE && hw_address_set_has(&plan->referenced, label->address))
        hw_skip_at(plan, label->address - 1, HW_SKIP_LABEL);
}

// Code that reads code, and code that has its own labels as constants.
static void check_operands(struct hw_plan *plan, struct hw_body *body)
{
    HW_EACH (op, &body->ops) {
        const uint8_t *bytes = body->code.bytes + op->offset;
        if (op->field && bytes[op->field - 2] != HW_LEA_BYTE)
            hw_skip_at(plan, hw_op_target(op, body->code.address), HW_SKIP_LABEL);
        if (plan->binary->is_pic || plan->binary->has_relocs || op->kind != HW_OP_PLAIN ||
            op->size < HW_NEAR_SIZE)
            continue;
        uint64_t constant = hw_load32(bytes + op->size - 4);
        if (constant - body->code.address - 1 < body->code.size && hw_op_at(body, constant))
            hw_body_skip(body, HW_SKIP_LABEL);
    }
}

// Data in front of a function, such as a type's signature, is found through pointers to it.
static bool follows_padding(const struct hw_binary *binary, const struct hw_body *body)
{
    const struct hw_func *func = &binary->funcs.at[body->func];
    if (body->func == 0 || func[-1].section != func->section)
        return binary->sections.at[func->section].address == func->address;
    if (func[-1].fde == HW_NONE)
        return false;
    struct hw_code gap = hw_binary_bytes(binary, func[-1].address + func[-1].size);
    struct hw_insn insn;
    for (size_t at = 0; at < gap.size && gap.address + at < func->address; at += insn.size) {
        insn.size = 1;
        if (gap.bytes[at] != HW_TRAP_BYTE && gap.bytes[at] != 0 &&
            !(binary->arch->decode(gap.bytes + at, gap.size - at, 0, &insn) &&
              insn.flow == HW_FLOW_NOP))
            return false;
    }
    return true;
}

void hw_check_refs(struct hw_plan *plan)
{
    HW_EACH (ref, &plan->refs)
        check_ref(plan, ref);
    HW_EACH (body, &plan->bodies) {
        check_operands(plan, body);
        body->keeps_address =
            body->keeps_address || !hw_body_fde(plan, body) || !follows_padding(plan->binary, body);
    }
    HW_EACH (symbol, &plan->binary->symbols)
        if (symbol->type != STT_FUNC && symbol->type != STT_SECTION)
            check_label(plan, symbol);
}
