#include "record/x86/shapes.h"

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

void hw_shapes_warm(const struct hw_shapes *shapes)
{
    enum { SLOTS_PER_LINE = 8, COMMON_OPS = 3000 }; // common shapes are among the first to be seen
    for (size_t i = 0; i < HW_MIN(shapes->op_count, COMMON_OPS); i++)
        __builtin_prefetch(&shapes->ops[i]);
    for (size_t i = 0; i < HW_SHAPE_SLOTS; i += SLOTS_PER_LINE)
        __builtin_prefetch(&shapes->slots[i]);
}

// The slot that has `key`, or else the empty one where it belongs.
static uint64_t *find_slot(struct hw_shapes *shapes, uint64_t key)
{
    size_t at = hw_shape_slot(key);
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
    unsigned rex = (code[0] & 0xf0) == 0x40, escape = code[rex] == 0x0f;
    shapes->has_modrm[escape][code[rex + escape]] = op->shape_length > rex + escape + 1;
    uint64_t key = hw_shape_key(hw_load64(code), op->shape_length);
    *find_slot(shapes, key) = key * HW_SHAPE_SLOTS + shapes->op_count++;
    return op;
}

// No shape is the start of another, so the first that is found is the instruction's.
struct hw_emu_op *hw_shapes_search(struct hw_shapes *shapes, const uint8_t *code)
{
    uint64_t word = hw_load64(code);
    for (unsigned length = hw_guess_shape_length(shapes, word); length <= HW_LONGEST_SHAPE;
         length++) {
        uint64_t slot = *find_slot(shapes, hw_shape_key(word, length));
        if (slot)
            return &shapes->ops[slot % HW_SHAPE_SLOTS];
    }
    return learn(shapes, code);
}
