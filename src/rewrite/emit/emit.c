// Writes the copies, and leads execution there: from pointers, jump tables and the code that stays.
#include "rewrite/emit/emit.h"

struct emitter {
    const struct hw_ir *ir;
    const struct hw_analysis *analysis;
    struct hw_address_map *map;
    struct hw_image *image;
};

static uint8_t *input_at(const struct emitter *emitter, uint64_t address)
{
    return hw_image_input(emitter->image, hw_file_offset(emitter->analysis->binary, address));
}

static uint8_t *code_at(const struct emitter *emitter, uint64_t address)
{
    const struct hw_image *image = emitter->image;
    return (uint8_t *)image->file.data + image->code_offset + (address - image->code_address);
}

// Returns whether the reference has changed.
static bool patch_ref(const struct emitter *emitter, const struct hw_ref *ref)
{
    if (ref->kind != HW_REF_LABEL && ref->kind != HW_REF_POINTER)
        return false;
    const struct hw_copy *copy = hw_copy_of(emitter->map, ref->target);
    if (!copy || (ref->kind == HW_REF_POINTER &&
                  (!copy->takes_address || ref->target != copy->original.address)))
        return false;
    uint64_t target = hw_copy_forward(copy, ref->target), value = target - ref->base;
    uint8_t *field = hw_image_input(emitter->image, ref->field);
    if (ref->is_operand && emitter->analysis->backend->patch_operand)
        emitter->analysis->backend->patch_operand(field, ref->site, target);
    else
        memcpy(field, &value, ref->size);

    // GNU ld also leaves a relocation's addend at its site, where debuggers read it.
    struct hw_code site = hw_binary_bytes(emitter->analysis->binary, ref->site);
    if (ref->size == 8 && site.size >= 8 && hw_load64(site.bytes) == ref->target)
        memcpy(input_at(emitter, ref->site), &value, 8);
    return target != ref->target;
}

static uint64_t case_address(const struct emitter *emitter, const struct hw_ir_func *func,
                             uint64_t index)
{
    return emitter->image->code_address + func->cases_offset + index * sizeof(int32_t);
}

static void put_cases(const struct emitter *emitter, const struct hw_ir_func *func,
                      const struct hw_copy *copy)
{
    for (size_t i = 0; i < func->cases.count; i++) {
        struct hw_ir_case entry = func->cases.at[i];
        uint32_t distance = (uint32_t)(hw_copy_forward(copy, entry.target) -
                                       case_address(emitter, func, entry.first));
        memcpy(code_at(emitter, case_address(emitter, func, i)), &distance, sizeof distance);
    }
}

static uint64_t destination_of(const struct emitter *emitter, const struct hw_ir_func *func,
                               const struct hw_copy *copy, const struct hw_ir_insn *insn)
{
    if (insn->is_local)
        return copy->address + insn->target;
    if (insn->form == HW_IR_GUARD) {
        const struct hw_copy *callee = hw_copy_of(emitter->map, insn->target);
        return callee->takes_address ? callee->address : insn->target;
    }
    if (insn->form == HW_IR_DISPATCH)
        return case_address(emitter, func, insn->target);
    if (insn->is_far ||
        (insn->form != HW_IR_CALL && insn->form != HW_IR_BRANCH && insn->form != HW_IR_JUMP))
        return insn->target;
    bool is_own = insn->target - copy->original.address < copy->original.size;
    return hw_copy_forward(is_own ? copy : hw_copy_of(emitter->map, insn->target), insn->target);
}

// Instructions come from the output, where the references in them have been patched already.
static void encode_copy(const struct emitter *emitter, const struct hw_ir_func *func,
                        const struct hw_copy *copy)
{
    const uint8_t *original = input_at(emitter, copy->original.address);
    uint64_t address = copy->address;
    HW_EACH (block, &func->blocks) {
        emitter->analysis->backend->pad(code_at(emitter, address), block->padding);
        address += block->padding;
        HW_EACH_INSN (insn, func, block) {
            if (insn->size == 0)
                continue;
            struct hw_move move = {
                insn->inlined ? input_at(emitter, insn->inlined) : original + insn->origin,
                hw_ir_input(func, insn), address, destination_of(emitter, func, copy, insn)};
            emitter->analysis->backend->encode(insn, &move, code_at(emitter, address));
            address += insn->size;
        }
    }
}

// Execution comes to an original through a pointer or a cold block, and should not stay. So in each
// hot block one instruction becomes a jump to its own copy. As it is one whole instruction, there
// is no need to know who jumps where, and the original's unwind rows stay right.
static hw_error *put_detours(const struct emitter *emitter, const struct hw_body *body,
                             struct hw_copy *copy)
{
    const struct hw_backend *backend = emitter->analysis->backend;
    const struct hw_ir_insn jump = {.size = backend->jump_size, .form = HW_IR_JUMP};
    uint8_t *original = input_at(emitter, body->code.address);
    HW_TRY(hw_vec_reserve(&copy->detours, body->hot_blocks.count));
    HW_EACH (block, &body->hot_blocks) {
        const struct hw_op *op =
            hw_detour_site(emitter->analysis, body, &body->layout->counts->cfg->blocks[*block]);
        uint64_t site = body->code.address + (op ? op->offset : 0);
        if (!op || hw_copy_forward(copy, site) == site)
            continue;
        memset(original + op->offset, backend->arch->trap_byte, op->size);
        backend->encode(&jump, &(struct hw_move){.to = site, hw_copy_forward(copy, site)},
                        original + op->offset);
        HW_TRY(hw_vec_push(&copy->detours, op->offset));
    }
    return hw_sort_distinct(&copy->detours);
}

// These replace several instructions, so the analysis has chosen their places.
static hw_error *put_far_detours(const struct emitter *emitter, const struct hw_ir_func *func,
                                 struct hw_copy *copy)
{
    const struct hw_backend *backend = emitter->analysis->backend;
    bool needs_landings = backend->far_jumps->needs_landings(emitter->analysis->binary);
    copy->detour_lead = backend->far_jumps->size - backend->jump_size;
    HW_EACH (block, &func->blocks) {
        HW_EACH_INSN (insn, func, block) {
            if (!(needs_landings ? insn->is_landing : insn->is_way_in) ||
                !hw_sorted_has(&func->body->far_detours, insn->origin))
                continue;
            uint64_t site = copy->original.address + insn->origin;
            uint64_t way_in = needs_landings
                                  ? copy->address + copy->blocks.at[block - func->blocks.at].offset
                                  : hw_copy_forward(copy, site);
            struct hw_ir_insn jump = {.form = HW_IR_JUMP};
            backend->far_jumps->make_detour(emitter->analysis->binary, site, &jump);
            backend->encode(&jump, &(struct hw_move){.to = site, way_in}, input_at(emitter, site));
            HW_TRY(hw_vec_push(&copy->detours, insn->origin));
        }
    }
    return hw_sort_distinct(&copy->detours);
}

static hw_error *emit_func(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct emitter *emitter = context;
    const struct hw_ir_func *func = &emitter->ir->funcs.at[index];
    encode_copy(emitter, func, &emitter->map->copies.at[index]);
    put_cases(emitter, func, &emitter->map->copies.at[index]);
    return NULL;
}

// Inlined code is read from the originals of other functions, so this waits for all copies.
static hw_error *leave_original(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct emitter *emitter = context;
    const struct hw_ir_func *func = &emitter->ir->funcs.at[index];
    struct hw_copy *copy = &emitter->map->copies.at[index];
    return hw_is_near(emitter->analysis, copy->original.address)
               ? put_detours(emitter, func->body, copy)
               : put_far_detours(emitter, func, copy);
}

// Code that stays goes straight to a copy, and so never touches the original of a hot function.
static hw_error *retarget(void *context, size_t index, HW_UNUSED unsigned worker)
{
    const struct emitter *emitter = context;
    struct hw_transfer transfer = emitter->analysis->transfers.at[index];
    const struct hw_copy *source = hw_copy_of(emitter->map, transfer.site);
    if (hw_is_frozen(emitter->analysis, transfer.site) ||
        (source && hw_detour_at(source, transfer.site - source->original.address) != HW_NONE))
        return NULL;
    emitter->analysis->backend->retarget(input_at(emitter, transfer.site), transfer.site,
                                         hw_map_forward(emitter->map, transfer.target));
    return NULL;
}

hw_error *hw_emit(const struct hw_ir *ir, const struct hw_env *env, struct hw_address_map *map,
                  struct hw_image *image, uint32_t *label_count)
{
    struct emitter emitter = {ir, ir->analysis, map, image};
    HW_EACH (copy, &map->copies)
        copy->address += image->code_address;
    HW_EACH (ref, &ir->analysis->refs)
        *label_count += patch_ref(&emitter, ref) && ref->kind == HW_REF_LABEL;
    HW_EACH (func, &ir->funcs)
        HW_EACH (entry, &func->cases)
            *label_count += hw_map_forward(map, entry->target) != entry->target;
    HW_TRY(hw_parallel_for_many(env, ir->funcs.count, emit_func, &emitter));
    HW_TRY(hw_parallel_for_many(env, ir->funcs.count, leave_original, &emitter));
    return hw_parallel_for_many(env, ir->analysis->transfers.count, retarget, &emitter);
}
