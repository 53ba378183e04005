#include "rewrite/aarch64/aarch64.h"

static uint8_t absolute_size(uint32_t type)
{
    return type == R_AARCH64_ABS64 ? 8 : type == R_AARCH64_ABS32 ? 4 : 0;
}

static bool may_patch(const struct hw_op *op)
{
    return op->field == HW_A64_PAIR;
}

static bool may_replace(const uint8_t *bytes)
{
    return !a64_is_landing(hw_load32(bytes));
}

// Only the plain entry will do: others authenticate the pointer.
static uint64_t plt_slot(const struct hw_binary *binary, uint64_t address)
{
    struct hw_code entry = hw_binary_bytes(binary, address);
    size_t at = a64_word(entry, 0) == A64_BTI_C ? A64_SIZE : 0;
    uint32_t page = a64_word(entry, at), load = a64_word(entry, at + 4),
             add = a64_word(entry, at + 8);
    bool is_plain = a64_is_adrp(page) && a64_rd(page) == A64_IP0 &&
                    (load & 0xffc003ff) == (0xf9400000 | A64_IP0 << 5 | A64_IP1) &&
                    add == (0x91000000 | a64_low_offset(load) << 10 | A64_IP0 << 5 | A64_IP0) &&
                    a64_word(entry, at + 12) == (A64_BR | A64_IP1 << 5);
    return is_plain ? a64_operand(page, address + at) + a64_low_offset(load) : 0;
}

static uint32_t branch_reach(const uint8_t *bytes)
{
    return (uint32_t)a64_reach(a64_with_condition(hw_load32(bytes), 0));
}

const struct hw_backend hw_backend_aarch64 = {
    .arch = &hw_arch_aarch64,
    .alignment = A64_SIZE,
    .jump_size = A64_SIZE,
    .max_nop_size = A64_SIZE,
    .jump_reach = 128 << 20,
    .reloc_jump_slot = R_AARCH64_JUMP_SLOT,
    .stack_pointer = A64_SP,
    .convention = &hw_a64_convention,
    .counting = &hw_a64_counting,
    .absolute_size = absolute_size,
    .decode = hw_a64_decode_ops,
    .describe = hw_a64_describe,
    .search_operands = hw_a64_search_operands,
    .may_replace = may_replace,
    .plt_slot = plt_slot,
    .transfer_size = hw_a64_transfer_size,
    .encode = hw_a64_encode,
    .retarget = hw_a64_retarget,
    .put_landing_pad = hw_a64_put_landing_pad,
    .put_advice = hw_a64_put_advice,
    .frame_use = hw_a64_frame_use,
    .make_guard = hw_a64_make_guard,
    .may_guard = hw_a64_may_guard,
    .pad = hw_a64_pad,
    .may_patch = may_patch,
    .patch_operand = hw_a64_patch_operand,
    .far_jumps = &hw_a64_far_jumps,
    .branch_reach = branch_reach,
    .give_tables = hw_a64_give_tables,
    .legalize = hw_a64_legalize,
    .may_start_at = hw_a64_may_start_at,
};
