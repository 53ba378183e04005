#include "arch/x86/emulator/op_cache.h"

#include "base/map.h"

hw_error *hw_shapes_new(struct hw_shapes **shapes)
{
    HW_AUTO(free) struct hw_shapes *created = NULL;
    created = HW_NEED(aligned_alloc(_Alignof(struct hw_shapes), sizeof *created));
    memset(created, 0, offsetof(struct hw_shapes, ops));
    created->op_count = 0;
    created->decoder = HW_NEED(hw_decoder_new());
    *shapes = HW_TAKE(created);
    return NULL;
}

void hw_shapes_free(struct hw_shapes *shapes)
{
    if (shapes)
        free(shapes->decoder);
    free(shapes);
}

// The first `length` bytes of `code`, below a bit that marks their end.
static uint64_t key_of(const uint8_t *code, unsigned length)
{
    uint64_t end = (uint64_t)1 << 8 * length;
    return (hw_load64(code) & (end - 1)) | end;
}

// The slot that has `key`, or else the empty one where it belongs.
static uint64_t *find_slot(struct hw_shapes *shapes, uint64_t key)
{
    size_t at = hw_scatter(key, HW_SHAPE_BITS);
    while (shapes->slots[at] && shapes->slots[at] / HW_SHAPE_SLOTS != key)
        at = (at + 1) % HW_SHAPE_SLOTS;
    return &shapes->slots[at];
}

static struct hw_emu_op *learn(struct hw_shapes *shapes, const uint8_t *code)
{
    if (shapes->op_count == HW_COUNT(shapes->ops)) {
        memset(shapes->slots, 0, sizeof shapes->slots);
        shapes->op_count = 0;
    }
    struct hw_emu_op *op = &shapes->ops[shapes->op_count];
    if (!hw_decode_op(shapes->decoder, code, op))
        return NULL;
    if (op->shape_length > HW_LONGEST_SHAPE)
        return op;
    uint64_t key = key_of(code, op->shape_length);
    *find_slot(shapes, key) = key * HW_SHAPE_SLOTS + shapes->op_count++;
    return op;
}

// No shape is the start of another, so the first that is found is the instruction's.
static struct hw_emu_op *find_op(struct hw_shapes *shapes, const uint8_t *code)
{
    for (unsigned length = 1; length <= HW_LONGEST_SHAPE; length++) {
        uint64_t slot = *find_slot(shapes, key_of(code, length));
        if (slot)
            return &shapes->ops[slot % HW_SHAPE_SLOTS];
    }
    return learn(shapes, code);
}

static void fill_field(struct hw_emu_op *op, struct hw_field field, const uint8_t *code)
{
    uint64_t bits = hw_load64(code + field.offset) << field.unused_bits;
    uint64_t extended = (uint64_t)((int64_t)bits >> field.unused_bits);
    extended &= UINT64_MAX >> field.cleared_bits;
    memcpy((char *)op + field.kept_at, &extended, sizeof extended);
}

const struct hw_emu_op *hw_shapes_op_at(struct hw_shapes *shapes, const uint8_t *code)
{
    struct hw_emu_op *op = find_op(shapes, code);
    if (op) {
        fill_field(op, op->displacement, code);
        fill_field(op, op->immediate, code);
    }
    return op;
}
