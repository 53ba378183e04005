#include "report/figures.h"

#include <stdio.h>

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

struct hw_figure hw_grouped(uint64_t number)
{
    struct hw_figure digits, grouped = {0};
    int count = snprintf(digits.text, sizeof digits.text, "%" PRIu64, number);
    char *next = grouped.text;
    for (int i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits.text[i];
    }
    return grouped;
}

struct hw_figure hw_byte_size(uint64_t bytes)
{
    struct hw_figure size;
    if (bytes < 1 << 10)
        snprintf(size.text, sizeof size.text, "%" PRIu64 " B", bytes);
    else if (bytes < 1 << 20)
        snprintf(size.text, sizeof size.text, "%.1f KiB", (double)bytes / (1 << 10));
    else
        snprintf(size.text, sizeof size.text, "%.1f MiB", (double)bytes / (1 << 20));
    return size;
}
