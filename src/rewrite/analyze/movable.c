// Decides whether a function is plain compiled code, which does the same at any address. What
// refers to it from elsewhere is left to inspected.c.
#include "rewrite/analyze/analyzer.h"
#include "rewrite/unwind/cfi.h"
#include "rewrite/unwind/except_table.h"

// The bounds of any other section may mean something to the program.
static bool is_in_text(const struct hw_binary *binary, const struct hw_func *func)
{
    const char *name = binary->sections.at[func->section].name;
    name += hw_starts_with(name, ".l") ? 2 : *name == '.'; // the large code model has .ltext
    return !func->is_plt && name != binary->sections.at[func->section].name &&
           (strcmp(name, "text") == 0 || hw_starts_with(name, "text."));
}

// V8 finds the stack maps of its builtins by return address, and KCFI's type hashes are data that
// poses as a function.
static bool is_generated(const struct hw_func *func)
{
    return hw_starts_with(func->name, "Builtins_") || hw_starts_with(func->name, "__cfi_");
}

static enum hw_skip check_op(const struct hw_analyzer *analyzer, const struct hw_body *body,
                             const struct hw_op *op)
{
    uint64_t target = hw_op_target(op, body->code.address), offset = target - body->code.address;
    bool leaves_image = hw_op_is_direct(op) ? target >= analyzer->image_end : (int64_t)target < 0;
    if (op->kind == HW_OP_IMMOVABLE || leaves_image)
        return HW_SKIP_IMMOVABLE;
    if (!hw_op_is_direct(op) || offset >= body->code.size || offset == 0)
        return HW_SKIP_NONE;
    if (op->kind == HW_OP_CALL) // a retpoline, or a way to learn its own address
        return HW_SKIP_IMMOVABLE;
    return hw_op_at(body, target) ? HW_SKIP_NONE : HW_SKIP_UNDECODABLE;
}

// A function without symbol or unwind record may be several, with zeros between them. Decoding is
// out of step after an odd number, and takes the last for the opcode of a rare addition.
static bool has_stray_zero(const struct hw_analyzer *analyzer, const struct hw_body *body)
{
    const struct hw_func *func = &analyzer->binary->funcs.at[body->func];
    if (func->fde != HW_NONE || analyzer->backend->alignment != 1)
        return false;
    HW_EACH (op, &body->ops) {
        const uint8_t *bytes = body->code.bytes + op->offset;
        if (bytes[0] == 0 && bytes[1] != 0 && (func->address + op->offset) % 2)
            return true;
    }
    return false;
}

static enum hw_skip check_code(const struct hw_analyzer *analyzer, const struct hw_body *body)
{
    const struct hw_func *func = &analyzer->binary->funcs.at[body->func];
    const struct hw_cfg *cfg = body->layout->counts->cfg;
    if (!is_in_text(analyzer->binary, func))
        return HW_SKIP_SECTION;
    if (cfg->is_excluded)
        return HW_SKIP_BY_NAME;
    if (is_generated(func))
        return HW_SKIP_GENERATED;
    if (func->overlaps || body->ops.count == 0 || cfg->block_count == 0 ||
        has_stray_zero(analyzer, body))
        return HW_SKIP_UNDECODABLE;
    HW_EACH (op, &body->ops) {
        enum hw_skip skip = check_op(analyzer, body, op);
        if (skip != HW_SKIP_NONE)
            return skip;
    }
    HW_EACH_OF (block, cfg->blocks, cfg->block_count)
        if (!hw_op_at(body, body->code.address + block->offset))
            return HW_SKIP_UNDECODABLE;
    return HW_SKIP_NONE;
}

static bool sites_fit(const struct hw_body *body, const struct hw_lsda *lsda)
{
    uint64_t reached = body->code.address, end = body->code.address + body->code.size;
    HW_EACH (site, &lsda->sites) {
        if (site->start < reached || site->end < site->start ||
            (site->start != end && !hw_op_at(body, site->start)) ||
            (site->end != end && !hw_op_at(body, site->end)))
            return false;
        reached = site->end;
    }
    return true;
}

static hw_error *check_unwinding(const struct hw_analyzer *analyzer, struct hw_body *body)
{
    const struct hw_binary *binary = analyzer->binary;
    uint32_t index = binary->funcs.at[body->func].fde;
    const struct hw_fde *fde = index == HW_NONE ? NULL : &binary->fdes.at[index];
    size_t last = hw_rank(binary->fdes.at, binary->fdes.count, address,
                          body->code.address + body->code.size - 1);
    const struct hw_fde *nearest = last ? &binary->fdes.at[last - 1] : NULL;
    if (fde ? fde != nearest || fde->size != body->code.size
            : nearest && nearest->address + nearest->size > body->code.address)
        body->skip = HW_SKIP_UNWIND;
    if (!fde)
        return NULL;

    struct hw_frame frame;
    HW_SCOPED(hw_cfi_free) struct hw_cfi cfi = {0};
    HW_SCOPED(hw_except_table_free) struct hw_except_table table = {0};
    HW_TRY(hw_frame_read(binary->elf, fde, &frame));
    HW_TRY(hw_cfi_read(&cfi, &frame));
    if (fde->lsda)
        HW_TRY(hw_except_table_read(&table, binary, fde));
    if (cfi.rows.count == 0 || table.is_malformed || !sites_fit(body, &table.lsda))
        body->skip = HW_SKIP_UNWIND;
    return NULL;
}

bool hw_is_anchored(const struct hw_body *body, const struct hw_block *block)
{
    HW_EACH_OP (op, body, block)
        if (op->kind == HW_OP_ANCHORED || (op->kind == HW_OP_SYSCALL && !body->layout->is_whole))
            return true;
    return false;
}

static hw_error *choose_blocks(struct hw_body *body)
{
    const struct hw_block *blocks = body->layout->counts->cfg->blocks;
    if (hw_is_anchored(body, &blocks[0])) {
        body->skip = HW_SKIP_IMMOVABLE;
        return NULL;
    }
    HW_TRY(hw_vec_reserve(&body->hot_blocks, body->layout->hot_count));
    HW_EACH_OF (block, body->layout->blocks, body->layout->hot_count)
        if (!hw_is_anchored(body, &blocks[*block]))
            HW_TRY(hw_vec_push(&body->hot_blocks, *block));
    return NULL;
}

hw_error *hw_check_movable(const struct hw_analyzer *analyzer, struct hw_body *body)
{
    body->skip = check_code(analyzer, body);
    if (hw_body_moves(body))
        HW_TRY(check_unwinding(analyzer, body));
    return hw_body_moves(body) ? choose_blocks(body) : NULL;
}
