#include "arch/x86/emulator/op_cache.h"

#include "base/map.h"

hw_error *hw_op_cache_new(struct hw_op_cache **cache)
{
    HW_AUTO(free) struct hw_op_cache *created = NULL;
    created = HW_NEED(aligned_alloc(_Alignof(struct hw_op_cache), sizeof *created));
    memset(created, 0, offsetof(struct hw_op_cache, ops));
    created->op_count = 0;
    created->decoder = HW_NEED(hw_decoder_new());
    *cache = HW_TAKE(created);
    return NULL;
}

void hw_op_cache_free(struct hw_op_cache *cache)
{
    if (cache)
        free(cache->decoder);
    free(cache);
}

// The first `length` bytes of `code`, below a bit that marks their end.
static uint64_t key_of(const uint8_t *code, unsigned length)
{
    uint64_t end = (uint64_t)1 << 8 * length;
    return (hw_load64(code) & (end - 1)) | end;
}

// The slot that has `key`, or else the empty one where it belongs.
static uint64_t *find_slot(struct hw_op_cache *cache, uint64_t key)
{
    size_t at = hw_scatter(key, HW_FORM_BITS);
    while (cache->slots[at] && cache->slots[at] / HW_FORM_SLOTS != key)
        at = (at + 1) % HW_FORM_SLOTS;
    return &cache->slots[at];
}

static struct hw_emu_op *learn(struct hw_op_cache *cache, const uint8_t *code)
{
    if (cache->op_count == HW_COUNT(cache->ops)) {
        memset(cache->slots, 0, sizeof cache->slots);
        cache->op_count = 0;
    }
    struct hw_emu_op *op = &cache->ops[cache->op_count];
    if (!hw_decode_op(cache->decoder, code, op))
        return NULL;
    if (op->form_length > HW_LONGEST_FORM)
        return op;
    uint64_t key = key_of(code, op->form_length);
    *find_slot(cache, key) = key * HW_FORM_SLOTS + cache->op_count++;
    return op;
}

// No form is the start of another, so the first that is found is the instruction's.
static struct hw_emu_op *find_op(struct hw_op_cache *cache, const uint8_t *code)
{
    for (unsigned length = 1; length <= HW_LONGEST_FORM; length++) {
        uint64_t slot = *find_slot(cache, key_of(code, length));
        if (slot)
            return &cache->ops[slot % HW_FORM_SLOTS];
    }
    return learn(cache, code);
}

static void fill_field(struct hw_emu_op *op, struct hw_field field, const uint8_t *code)
{
    uint64_t bits = hw_load64(code + field.offset) << field.unused_bits;
    uint64_t extended = (uint64_t)((int64_t)bits >> field.unused_bits);
    extended &= UINT64_MAX >> field.cleared_bits;
    memcpy((char *)op + field.kept_at, &extended, sizeof extended);
}

const struct hw_emu_op *hw_op_cache_get(struct hw_op_cache *cache, const uint8_t *code)
{
    struct hw_emu_op *op = find_op(cache, code);
    if (op) {
        fill_field(op, op->displacement, code);
        fill_field(op, op->immediate, code);
    }
    return op;
}
