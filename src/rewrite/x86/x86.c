#include "rewrite/x86/x86.h"

static uint8_t absolute_size(uint32_t type)
{
    return type == R_X86_64_64 ? 8 : type == R_X86_64_32 || type == R_X86_64_32S ? 4 : 0;
}

// Code that was not decoded may branch over the prefix.
static bool may_replace(const uint8_t *bytes)
{
    return bytes[0] != HW_X86_LOCK;
}

static uint64_t plt_slot(const struct hw_binary *binary, uint64_t address)
{
    return hw_elf_dynamic(binary->elf, HW_DT_X86_64_PLT, NULL) ? 0 : hw_plt_slot(binary, address);
}

const struct hw_backend hw_backend_x86_64 = {
    .arch = &hw_arch_x86_64,
    .alignment = 1,
    .jump_size = HW_X86_NEAR,
    .max_nop_size = HW_X86_MAX_NOP,
    .jump_reach = INT32_MAX,
    .reloc_jump_slot = R_X86_64_JUMP_SLOT,
    .stack_pointer = 7,
    .convention = &hw_x86_convention,
    .counting = &hw_x86_counting,
    .absolute_size = absolute_size,
    .decode = hw_x86_decode_ops,
    .describe = hw_x86_describe,
    .search_operands = hw_x86_search_operands,
    .may_replace = may_replace,
    .plt_slot = plt_slot,
    .transfer_size = hw_x86_transfer_size,
    .encode = hw_x86_encode,
    .retarget = hw_x86_retarget,
    .put_landing_pad = hw_x86_put_landing_pad,
    .put_advice = hw_x86_put_advice,
    .frame_use = hw_x86_frame_use,
    .make_guard = hw_x86_make_guard,
    .pad = hw_x86_pad,
};
