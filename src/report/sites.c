#include "report/sites.h"

uint32_t hw_branch_offset(const struct hw_binary *binary, const struct hw_cfg *cfg, uint32_t id)
{
    const struct hw_block *block = &cfg->blocks[id];
    if (block->exit != HW_EXIT_BRANCH_JUMP)
        return block->last_offset;
    struct hw_code code = hw_func_code(binary, cfg->func);
    uint32_t offset = block->offset;
    struct hw_insn insn;
    while (binary->arch->decode(code.bytes + offset, code.size - offset, 0, &insn) &&
           offset + insn.size < block->last_offset)
        offset += insn.size;
    return offset;
}

struct hw_recorded_calls hw_recorded_calls(const struct hw_func_counts *counts, uint32_t offset)
{
    struct hw_recorded_calls site = {0};
    size_t first = hw_lower_bound(counts->calls, counts->call_count, offset, offset);
    for (size_t i = first; i < counts->call_count && counts->calls[i].offset == offset; i++) {
        site.callees = &counts->calls[first];
        site.callee_count++;
        hw_add(&site.count, counts->calls[i].count);
        hw_add(&site.mispredicts, counts->calls[i].mispredicts);
    }
    return site;
}
