// A call through a pointer comes to the original, and must not run any of it. So the first bytes
// become an entry patch: a jump to a counter of such arrivals, which goes on to the copy.
//
// Unlike a detour, an entry patch may cover several instructions. That is safe if none but the
// first can be reached: either nothing leads to them, or only the function's own branches do and
// the original never runs.
#include "rewrite/instrument/instrumenter.h"

static bool may_run_in_place(const struct hw_body *body, const struct hw_cfg *cfg)
{
    HW_EACH_OF (block, cfg->blocks, cfg->block_count)
        if (block->is_entry && block->offset)
            return true;
    HW_EACH (op, &body->ops)
        if (op->kind == HW_OP_INDIRECT_JUMP && !op->field)
            return true;
    return body->hot_blocks.count < cfg->block_count;
}

// Whether anything but the instruction before may lead to an offset between `start` and `end`.
static bool is_jumped_into(const struct hw_body *body, uint32_t start, uint32_t end)
{
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    bool runs = may_run_in_place(body, cfg);
    for (uint32_t id = 1; id < cfg->block_count && cfg->blocks[id].offset < end; id++) {
        const struct hw_block *block = &cfg->blocks[id];
        if (block->offset > start && (block->is_entry || block->is_landing_pad ||
                                      (runs && hw_fall_through_edge(block - 1) == HW_NONE)))
            return true;
    }
    HW_EACH_OF (op, body->ops.at, runs ? body->ops.count : 0)
        if (hw_op_is_direct(op) && hw_op_target(op, 0) > start && hw_op_target(op, 0) < end)
            return true;
    HW_EACH_OF (block, cfg->blocks, cfg->block_count)
        HW_EACH_OF (to, cfg->edges + block->first_edge,
                    block->exit == HW_EXIT_TABLE ? block->edge_count : 0)
            if (cfg->blocks[*to].offset > start && cfg->blocks[*to].offset < end)
                return true;
    return false;
}

// Whether the bytes from the end of a function up to the offset `end` are filler that never runs.
static bool is_padded(const struct hw_binary *binary, const struct hw_body *body, uint32_t end)
{
    struct hw_code code = hw_binary_bytes(binary, body->code.address);
    if (end > binary->funcs.at[body->func].max_size || end > code.size ||
        hw_op_falls_through(hw_vec_last(&body->ops)))
        return false;
    struct hw_insn insn;
    for (size_t at = body->code.size; at < end; at += insn.size)
        if (!binary->arch->decode(code.bytes + at, code.size - at, 0, &insn) ||
            (insn.flow != HW_FLOW_NOP && code.bytes[at] != binary->arch->trap_byte))
            return false;
    return true;
}

void hw_find_entry_patch(const struct hw_instrumenter *it, const struct hw_body *body,
                         struct hw_probed_func *probed)
{
    uint32_t start = it->counting->landing_size(body->code);
    uint32_t end = start + it->analysis.backend->jump_size;
    while (end < body->code.size && !hw_op_at(body, body->code.address + end))
        end++;
    if (hw_is_near(&it->analysis, body->code.address) && !is_jumped_into(body, start, end) &&
        (end <= body->code.size || is_padded(it->binary, body, end))) {
        probed->patch_offset = (uint8_t)start;
        probed->patch_size = (uint8_t)(end - start);
    }
}

// Code without counters keeps calling the original, whose entry patch counts it.
void hw_route_through_patches(struct hw_instrumenter *it)
{
    hw_transfer_vec *transfers = &it->analysis.transfers;
    size_t kept = 0;
    HW_EACH (transfer, transfers) {
        const struct hw_copy *copy = hw_copy_of(&it->build.map, transfer->target);
        if (copy && (transfer->target != copy->original.address ||
                     !it->probed.at[copy - it->build.map.copies.at].patch_size))
            transfers->at[kept++] = *transfer;
    }
    transfers->count = kept;
}

void hw_put_entry_patches(struct hw_instrumenter *it)
{
    const struct hw_backend *backend = it->analysis.backend;
    const struct hw_ir_insn jump = {.size = backend->jump_size, .form = HW_IR_JUMP};
    HW_EACH (copy, &it->build.map.copies) {
        const struct hw_probed_func *probed = &it->probed.at[copy - it->build.map.copies.at];
        if (probed->patch_size == 0)
            continue;
        copy->patch_offset = probed->patch_offset;
        copy->patch_size = probed->patch_size;
        uint64_t patch = copy->original.address + copy->patch_offset;
        uint8_t *bytes = hw_image_input(&it->build.image, hw_file_offset(it->binary, patch));
        memset(bytes, backend->arch->trap_byte, copy->patch_size);
        backend->encode(
            &jump,
            &(struct hw_move){.to = patch, copy->address + hw_vec_last(&copy->blocks)->offset},
            bytes);
    }
}
