#include "rewrite/plan.h"

struct hw_body *hw_body_at(const struct hw_plan *plan, uint64_t address)
{
    if (!hw_is_code_address(plan, address))
        return NULL;
    uint32_t func = hw_func_at(plan->binary, address);
    if (func == HW_NONE || plan->body_of[func] == HW_NONE)
        return NULL;
    struct hw_body *body = &plan->bodies.at[plan->body_of[func]];
    return address - body->code.address < body->code.size ? body : NULL;
}

struct hw_op *hw_op_at(const struct hw_body *body, uint64_t address)
{
    uint64_t offset = address - body->code.address;
    if (offset / 32 >= body->starts.count)
        return NULL;
    struct hw_op_starts starts = body->starts.at[offset / 32];
    uint32_t bit = 1u << offset % 32;
    uint32_t index = starts.before + (uint32_t)__builtin_popcount(starts.bits & (bit - 1));
    return starts.bits & bit ? &body->ops.at[index] : NULL;
}

const struct hw_fde *hw_body_fde(const struct hw_plan *plan, const struct hw_body *body)
{
    uint32_t fde = plan->binary->funcs.at[body->func].fde;
    return fde == HW_NONE ? NULL : &plan->binary->fdes.at[fde];
}

uint64_t hw_redirect(const struct hw_plan *plan, uint64_t address)
{
    const struct hw_body *body = hw_body_at(plan, address);
    if (!body || !hw_body_moves(body))
        return address;
    const struct hw_op *op = address == body->code.address ? body->ops.at : hw_op_at(body, address);
    return op && op->copy != HW_NONE ? body->address + op->copy : address;
}

struct hw_code hw_insn_around(const struct hw_plan *plan, uint64_t address, struct hw_insn *insn)
{
    uint32_t func = hw_func_at(plan->binary, address);
    struct hw_code code = func == HW_NONE ? (struct hw_code){0} : hw_func_code(plan->binary, func);
    while (code.size && plan->binary->arch->decode(code.bytes, code.size, code.address, insn)) {
        if (address - code.address < insn->size)
            return code;
        code = (struct hw_code){code.bytes + insn->size, code.address + insn->size,
                                code.size - insn->size};
    }
    *insn = (struct hw_insn){0};
    return (struct hw_code){0};
}

void hw_pin_address(struct hw_plan *plan, uint64_t address)
{
    struct hw_body *body = hw_body_at(plan, address);
    if (body && body->code.address == address)
        body->keeps_address = true;
}

void hw_skip_at(struct hw_plan *plan, uint64_t address, enum hw_skip skip)
{
    struct hw_body *body = hw_body_at(plan, address);
    if (body)
        hw_body_skip(body, skip);
}

size_t hw_input_offset(const struct hw_plan *plan, uint64_t address)
{
    const struct hw_section *section = hw_section_at(plan->binary, address);
    return section->header->sh_offset + (address - section->address);
}

void hw_plan_free(struct hw_plan *plan)
{
    HW_EACH (body, &plan->bodies) {
        hw_vec_free(&body->ops);
        hw_vec_free(&body->starts);
        hw_vec_free(&body->neighbours);
        hw_vec_free(&body->tables);
        hw_vec_free(&body->steps);
        hw_vec_free(&body->block_offsets);
        hw_vec_free(&body->detours);
        hw_buf_free(&body->cfi);
    }
    hw_vec_free(&plan->bodies);
    hw_vec_free(&plan->refs);
    free(plan->referenced.bits);
    hw_image_free(&plan->image);
    hw_hashes_free(&plan->hashes);
    hw_buf_free(&plan->bat_section);
    hw_elf_close(&plan->elf);
    hw_arena_free(&plan->arena);
}
