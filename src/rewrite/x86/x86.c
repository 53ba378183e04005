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

// Where the PLT is marked for the dynamic linker to turn into direct jumps, it is the faster way.
static uint64_t plt_slot(const struct hw_binary *binary, uint64_t address)
{
    struct hw_code code = hw_binary_bytes(binary, address);
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa}, bnd = 0xf2;
    if (code.size < sizeof endbr64 + sizeof bnd + HW_X86_LONG ||
        hw_elf_dynamic(binary->elf, HW_DT_X86_64_PLT, NULL))
        return 0;
    size_t at = memcmp(code.bytes, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += code.bytes[at] == bnd;
    if (code.bytes[at] != 0xff || code.bytes[at + 1] != 0x25)
        return 0;
    return code.address + at + HW_X86_LONG + (uint64_t)(int32_t)hw_load32(code.bytes + at + 2);
}

const struct hw_backend hw_backend_x86_64 = {
    .arch = &hw_arch_x86_64,
    .alignment = 1,
    .jump_size = HW_X86_NEAR,
    .max_nop_size = HW_X86_MAX_NOP,
    .reloc_jump_slot = R_X86_64_JUMP_SLOT,
    .stack_pointer = 7,
    .counting = &hw_x86_counting,
    .absolute_size = absolute_size,
    .decode = hw_x86_decode_ops,
    .trace_tables = hw_x86_trace_tables,
    .follow_address = hw_x86_follow_address,
    .search_operands = hw_x86_search_operands,
    .may_replace = may_replace,
    .plt_slot = plt_slot,
    .transfer_size = hw_x86_transfer_size,
    .encode = hw_x86_encode,
    .retarget = hw_x86_retarget,
    .put_landing_pad = hw_x86_put_landing_pad,
    .put_advice = hw_x86_put_advice,
    .pad = hw_x86_pad,
};
