// Writes the copies, and leads execution there: from pointers, jump tables and the originals.
#include "rewrite/plan.h"

void hw_patch_refs(struct hw_plan *plan, struct hw_rewritten *result)
{
    HW_EACH (ref, &plan->refs) {
        const struct hw_body *body = hw_body_at(plan, ref->target);
        if (!body || (ref->kind != HW_REF_ENTRY &&
                      (body->keeps_address || ref->target != body->code.address)))
            continue;
        uint64_t target = hw_redirect(plan, ref->target), value = target - ref->base;
        result->table_entries += ref->kind == HW_REF_ENTRY && target != ref->target;
        memcpy(plan->image.file.data + ref->field, &value, ref->size);

        // GNU ld also leaves a relocation's addend in its place, where debuggers read it.
        struct hw_code place = hw_binary_bytes(plan->binary, ref->place);
        if (ref->size == 8 && place.size >= 8 && hw_load64(place.bytes) == ref->target)
            memcpy(plan->image.file.data + hw_input_offset(plan, ref->place), &value, 8);
    }
}

// Instructions come from the output, where the references in them have been patched already.
static hw_error *encode_body(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_plan *plan = context;
    const struct hw_body *body = &plan->bodies.at[index];
    if (!hw_body_moves(body))
        return NULL;
    uint8_t *file = (uint8_t *)plan->image.file.data;
    const uint8_t *original = file + hw_input_offset(plan, body->code.address);
    uint8_t *copy = file + plan->image.code_offset + (body->address - plan->image.code_address);
    HW_EACH (step, &body->steps) {
        uint8_t *at = copy + step->offset;
        uint64_t address = body->address + step->offset;
        if (step->kind != HW_OP_PLAIN) {
            hw_put_transfer(at, address, step->kind, step->condition, step->size,
                            hw_redirect(plan, step->target));
            continue;
        }
        memcpy(at, original + step->origin, step->size);
        if (step->field) {
            uint32_t distance = hw_load32(at + step->field) +
                                (uint32_t)(body->code.address + step->origin - address);
            memcpy(at + step->field, &distance, sizeof distance);
        }
    }
    return NULL;
}

hw_error *hw_put_code(struct hw_plan *plan)
{
    HW_EACH_MOVED (body, plan)
        hw_buf_fill(&plan->image.file, (char)HW_TRAP_BYTE,
                    body->address + body->size - hw_image_next_address(&plan->image));
    HW_TRY(hw_buf_check(&plan->image.file));
    HW_TRY(hw_parallel_for(plan->env, plan->bodies.count, encode_body, plan));
    return hw_image_add_loaded(&plan->image, HW_HOT_SECTION, SHF_EXECINSTR,
                               plan->image.code_address, HW_CACHE_LINE);
}

// The first instruction of a hot block that has room for a jump, or NULL.
static const struct hw_op *detour_site(const struct hw_body *body, const struct hw_block *block)
{
    for (const struct hw_op *op = hw_op_at(body, body->code.address + block->offset);
         op <= hw_vec_last(&body->ops) && op->offset < block->offset + block->size; op++)
        if (op->size >= HW_NEAR_SIZE && op->kind != HW_OP_NOP && op->copy != HW_NONE &&
            body->code.bytes[op->offset] != HW_LOCK_BYTE)
            return op;
    return NULL;
}

// Execution comes to an original through a pointer or a cold block, and should not stay. So in each
// hot block one instruction becomes a jump to its own copy. As it is one whole instruction, there
// is no need to know who jumps where, and the original's unwind rows stay right.
static hw_error *put_detours(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct hw_plan *plan = context;
    struct hw_body *body = &plan->bodies.at[index];
    if (!hw_body_moves(body))
        return NULL;
    uint8_t *original =
        (uint8_t *)plan->image.file.data + hw_input_offset(plan, body->code.address);
    HW_EACH_OF (block, body->layout->blocks, body->layout->hot_count) {
        const struct hw_op *op = detour_site(body, &body->layout->counts->cfg->blocks[*block]);
        if (!op)
            continue;
        memset(original + op->offset, HW_TRAP_BYTE, op->size);
        hw_put_transfer(original + op->offset, body->code.address + op->offset, HW_OP_JUMP, 0,
                        HW_NEAR_SIZE, body->address + op->copy);
        HW_TRY(hw_vec_push(&body->detours, op->offset));
    }
    return hw_sort_numbers(&body->detours);
}

hw_error *hw_put_detours(struct hw_plan *plan)
{
    return hw_parallel_for(plan->env, plan->bodies.count, put_detours, plan);
}
