// Finds whatever could be a RIP-relative operand, in bytes that may not be code at all.
#include "rewrite/x86/x86.h"

// The first offset from `at` on that follows the ModRM byte of such an operand, or `size`.
static size_t next_operand(const uint8_t *bytes, size_t at, size_t size)
{
    const uint64_t each = UINT64_MAX / 0xff;
    for (; at + 8 <= size; at += 8) {
        uint64_t word = (hw_load64(bytes + at - 1) & 0xc7 * each) ^ 0x05 * each;
        uint64_t zeros = (word - each) & ~word & 0x80 * each; // exact up to the first
        if (zeros)
            return at + (size_t)__builtin_ctzll(zeros) / 8;
    }
    while (at < size && (bytes[at - 1] & 0xc7) != 0x05)
        at++;
    return at;
}

hw_error *hw_x86_search_operands(HW_UNUSED const struct hw_binary *binary, struct hw_code code,
                                 struct hw_address_set *referenced,
                                 const struct hw_address_set *wanted, hw_lookalike_vec *found)
{
    for (size_t at = next_operand(code.bytes, 2, code.size); at + 4 <= code.size;
         at = next_operand(code.bytes, at + 1, code.size)) {
        uint64_t site = code.address + at;
        uint64_t target = site + 4 + (uint64_t)(int32_t)hw_load32(code.bytes + at);
        hw_address_set_add(referenced, target);
        if (code.bytes[at - 2] == HW_X86_LEA && hw_address_set_has(wanted, target))
            HW_TRY(hw_vec_push(found, {site, target}));
    }
    return NULL;
}
