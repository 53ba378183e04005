#include "arch/x86/x86.h"

#include "arch/llvm.h"

#include <elf.h>

static bool reloc_makes_label(uint32_t type)
{
    return type == R_X86_64_64 || type == R_X86_64_32 || type == R_X86_64_32S;
}

static struct hw_plt_entry read_plt_entry(const char *section, struct hw_code plt, size_t offset)
{
    const uint32_t endbr64 = 0xfa1e0ff3;
    bool is_short = (strcmp(section, ".plt.got") == 0 || strcmp(section, ".plt.sec") == 0) &&
                    (plt.size < 4 || hw_load32(plt.bytes) != endbr64);
    struct hw_plt_entry entry = {is_short ? 8 : 16, .is_bare = true};
    struct hw_insn insn;
    for (size_t end = offset + entry.size; end <= plt.size && offset < end; offset += insn.size) {
        if (!hw_x86_decode(plt.bytes + offset, end - offset, plt.address + offset, &insn))
            break;
        if (insn.flow == HW_FLOW_INDIRECT_JUMP) {
            entry.slot = insn.target;
            break;
        }
        entry.is_bare &= insn.size == sizeof endbr64 && hw_load32(plt.bytes + offset) == endbr64;
    }
    return entry;
}

const struct hw_arch hw_arch_x86_64 = {
    .name = "x86-64",
    .machine = EM_X86_64,
    .max_insn_size = 15,
    .trap_byte = 0xcc,
    .reloc_relative = R_X86_64_RELATIVE,
    .reloc_irelative = R_X86_64_IRELATIVE,
    .decode = hw_x86_decode,
    .reloc_makes_label = reloc_makes_label,
    .trace_jump = hw_x86_trace_jump,
    .address_register = hw_x86_address_register,
    .read_plt_entry = read_plt_entry,
    .find_branches = hw_x86_find_branches,
    .format = hw_x86_format,
    .llvm = &hw_llvm_x86_64,
};
