// Finds branches in code without decoding it: every e8, e9 and 0f 8x is taken for one, 64 bytes at
// a time. Few of the false ones happen to lead to a wanted address, and the caller sorts those out.
#include "arch/x86/x86.h"
#include "base/simd.h"

enum { STRIDE = 64, NEAR_SIZE = 5, SHORT_SIZE = 2, SHORT_REACH = 130, BATCH = 128 };

// A bit for each of the STRIDE bytes at `at` that a 32-bit displacement would follow. Reads one
// byte before them.
static inline uint64_t find_near_opcodes(const uint8_t *at)
{
    uint64_t found = 0;
#pragma GCC unroll 4
    for (unsigned i = 0; i < STRIDE; i += sizeof(hw_byte_lanes)) {
        hw_byte_lanes here = (hw_byte_lanes)hw_lanes_load(at + i),
                      before = (hw_byte_lanes)hw_lanes_load(at + i - 1);
        hw_byte_lanes matches =
            (hw_byte_lanes)(((here & 0xfe) == 0xe8) | ((before == 0x0f) & ((here & 0xf0) == 0x80)));
        found |= hw_mask_bits(matches) << i;
    }
    return found;
}

static inline uint64_t near_target(struct hw_code code, size_t offset)
{
    return code.address + offset + NEAR_SIZE + (int32_t)hw_load32(code.bytes + offset + 1);
}

static inline hw_error *try_near(struct hw_code code, size_t offset,
                                 const struct hw_address_set *targets, hw_u64_vec *sources)
{
    return hw_address_set_has(targets, near_target(code, offset))
               ? hw_vec_push(sources, code.address + offset)
               : NULL;
}

// Searches whole strides from `*offset` on. The set is far larger than the cache, so a batch asks
// for all its bits before it tests one.
static hw_error *search_batch(struct hw_code code, size_t *offset,
                              const struct hw_address_set *targets, hw_u64_vec *sources)
{
    size_t batch[BATCH + STRIDE], count = 0, at = *offset;
    for (; count < BATCH && at + STRIDE + SHORT_REACH <= code.size; at += STRIDE) {
        for (uint64_t found = find_near_opcodes(code.bytes + at); found; found &= found - 1) {
            batch[count] = at + (size_t)__builtin_ctzll(found);
            uint64_t bit = near_target(code, batch[count]) - targets->start;
            __builtin_prefetch(&targets->bits[HW_MIN(bit, targets->size) / 64]);
            count += bit < targets->size;
        }
    }
    *offset = at;
    HW_EACH_OF (opcode, batch, count)
        HW_TRY(try_near(code, *opcode, targets, sources));
    return NULL;
}

// The plain search, for both sizes of branch.
static hw_error *search_bytes(struct hw_code code, size_t start, size_t end,
                              const struct hw_address_set *targets, hw_u64_vec *sources)
{
    for (size_t offset = start; offset < end && offset + SHORT_SIZE <= code.size; offset++) {
        const uint8_t *at = code.bytes + offset;
        bool is_near = (at[0] & 0xfe) == 0xe8 || (offset && at[-1] == 0x0f && at[0] >> 4 == 8);
        if (is_near && offset + NEAR_SIZE <= code.size)
            HW_TRY(try_near(code, offset, targets, sources));
        if (at[0] >> 4 != 7 && at[0] != 0xeb)
            continue;
        uint64_t source = code.address + offset, target = source + SHORT_SIZE + (int8_t)at[1];
        if (hw_address_set_has(targets, target))
            HW_TRY(hw_vec_push(sources, source));
    }
    return NULL;
}

hw_error *hw_x86_find_branches(struct hw_code code, const struct hw_address_set *targets,
                               hw_u64_vec *sources)
{
    // Only near its two ends can a short branch leave the code.
    size_t offset = HW_MIN(code.size, SHORT_REACH);
    HW_TRY(search_bytes(code, 0, offset, targets, sources));
    while (offset + STRIDE + SHORT_REACH <= code.size)
        HW_TRY(search_batch(code, &offset, targets, sources));
    return search_bytes(code, offset, code.size, targets, sources);
}
